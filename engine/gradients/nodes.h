// The names, inputs and outputs of the nodes that differentiation reads and makes.

#ifndef RAGTIME_ENGINE_GRADIENTS_NODES_H_
#define RAGTIME_ENGINE_GRADIENTS_NODES_H_

namespace ragtime::ops {

// In a file, this node names values in its attributes. ConnectGradientNodes gives it the inputs of
// GradientInput instead, and Differentiate then replaces it. Output i is the gradient of
// sum(y * seed) with respect to variable i.
inline constexpr const char* kGradient = "ai.onnx.preview.training.Gradient";
struct GradientInput {
  enum { kY, kSeed, kFirstVariable };  // Without a seed, it is ones.
};

// With this attribute, it is an error if y does not depend on the variables.
inline constexpr const char* kRefusesZeros = "ragtime.refuses_zeros";

// An Identity that no pass drops or folds. Each variable of a Gradient is the output of one.
inline constexpr const char* kVariable = "ragtime.Variable";

// Takes a tensor and the first indices of one of its elements. It chooses the other indices so that
// the element is the first of the highest.
inline constexpr const char* kChooseElement = "ragtime.ChooseElement";
struct ChooseElementOutput {
  enum { kOneHot, kIndices, kValue, kCount };
};

// Sums a tensor along the axes along which the given shape broadcasts to it.
inline constexpr const char* kSumTo = "ragtime.SumTo";

// Takes a gradient, the output of a Clip, and its two bounds, which are scalars. It gives zero
// where that output lies on a bound.
inline constexpr const char* kClipGradient = "ragtime.ClipGradient";

// Takes the gradient of an exact Gelu's output, and that Gelu's input.
inline constexpr const char* kGeluGradient = "ragtime.GeluGradient";

// These three take an operator's input and the gradient of its output, and give that of its input.
// The first is for a LayerNormalization without a scale. The other two are NHWC.
inline constexpr const char* kNormalizationGradient = "ragtime.NormalizationGradient";
inline constexpr const char* kMaxPoolGradient = "ragtime.MaxPoolGradient";
inline constexpr const char* kAveragePoolGradient = "ragtime.AveragePoolGradient";

// With this prefix, a recurrent operator has the outputs Y, Y_h, Y_c and a trace. The trace has the
// axes of Y. For each step it holds the sums that go into the gates, and then an LSTM's cell state,
// or the part of a GRU's candidate that comes from its state.
inline constexpr const char* kTracedPrefix = "ragtime.Traced";
inline constexpr int kTraceOutput = 3;

// Takes the gradients of a recurrent operator's outputs back through time. It has that operator's
// attributes, and "gates" for its kind. Its outputs are the gradients of the inputs' products with
// W, which have the axes of X and both directions side by side, and of the two initial states.
inline constexpr const char* kRecurrentGradient = "ragtime.RecurrentGradient";
struct RecurrentGradientInput {
  enum { kTrace, kY, kR, kP, kLengths, kInitialH, kInitialC, kOfY, kOfFinalH, kOfFinalC };
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_GRADIENTS_NODES_H_
