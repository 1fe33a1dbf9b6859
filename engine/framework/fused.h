// The names, inputs and attributes of the fused matrix multiplications and convolutions. Passes and
// lowerings make these nodes, and a model's file cannot name them. The convolutions are NHWC.
// engine/operators/signatures.h gives the element type of each input.

#ifndef RAGTIME_ENGINE_FRAMEWORK_FUSED_H_
#define RAGTIME_ENGINE_FRAMEWORK_FUSED_H_

namespace ragtime::ops {

// The operators that take and give FP32. Each computes
//   activation(product(x, weights) + bias + residual)
// The weights of a Linear are a constant [k, n] matrix, or [n, k] if its attribute "transposed" is
// 1. A convolution has the weights and the attributes of ONNX's Conv or ConvTranspose. The last
// four round their operands to BF16, or quantise them to int8.
inline constexpr const char* kLinear = "ragtime.Linear";
inline constexpr const char* kConv = "ragtime.Conv";
inline constexpr const char* kConvTranspose = "ragtime.ConvTranspose";
inline constexpr const char* kWinogradConv = "ragtime.WinogradConv";
inline constexpr const char* kBfloatLinear = "ragtime.BfloatLinear";
inline constexpr const char* kBfloatConv = "ragtime.BfloatConv";
inline constexpr const char* kRowQuantizedLinear = "ragtime.RowQuantizedLinear";
inline constexpr const char* kRowQuantizedConv = "ragtime.RowQuantizedConv";

// The inputs of those operators. The int8 and binary operators start with the same five. Only the
// first two are required.
enum ProductInput {
  kX,
  kWeights,
  kBias,      // It has one value for each output channel.
  kResidual,  // It is broadcast as Add would broadcast it.
  kSlopes,    // If the activation is a PRelu, it has one slope for each output channel.
  kProductInputCount
};

// A decoder takes this in place of kRowQuantizedLinear. It has a scale for each block along k, in
// the weights and in the rows.
inline constexpr const char* kBlockQuantizedLinear = "ragtime.BlockQuantizedLinear";

// The same product for weights that the file has quantised by blocks. It has the inputs and the
// attributes of com.microsoft's MatMulNBits. With "quantizes_rows", it multiplies in int8. With
// "quant_type" instead, the weights are the codes of a MatMulBnb4.
inline constexpr const char* kBlockLinear = "ragtime.BlockLinear";

// The inputs that ragtime.BlockLinear has after those of ProductInput. The second is optional.
struct BlockInput {
  enum { kScales = kProductInputCount, kZeroPoints, kCount };
};

// The optional attribute that holds a node's kernels::Activation.
inline constexpr const char* kActivation = "activation";

// The int8 operators. They compute
//   sums = product(x - x_zero_point, weights - weight_zero_point) + offsets
//   y = activation(sums * (x_scale * scales) + bias + residual)
// The attribute "to" is the output's type. An INT32 output is the sums, and an FP32 output is y. An
// INT8 or UINT8 output is y, rounded, plus the attribute "zero". In that case the node has no
// residual and no x_scale, and its activation can only be a clip.
inline constexpr const char* kIntegerLinear = "ragtime.IntegerLinear";
inline constexpr const char* kIntegerConv = "ragtime.IntegerConv";

// An int8 operator has this attribute if its weights suit the CPU's tile for small weights. It is
// the room that each list of spills needs, which kernels/quantized/spills.h explains.
inline constexpr const char* kSpills = "spills";

// The optional inputs that the int8 operators have after those of ProductInput.
struct IntegerInput {
  enum {
    kScales = kProductInputCount,  // It has one value, or one for each output channel.
    kOffsets,                      // This INT32 bias has one value, or one for each output channel.
    kXScale,                       // It is a scalar, and may differ from item to item.
    kXZeroPoint,                   // It is a scalar, and may differ from item to item.
    kWeightZeroPoint,              // It has one value, or one for each output channel.
    kCount
  };
};

// The convolution of a binary network. It computes
//   sums = product(sign(x), sign(weights))
//   y = activation(sums * scales + bias + residual)
// The attribute "zero_sign" is the sign that 0 gets, and "pad_value" is the value of the padding.
inline constexpr const char* kBinaryConv = "ragtime.BinaryConv";

// The optional inputs that ragtime.BinaryConv has after those of ProductInput.
struct BinaryConvInput {
  enum {
    kScales = kProductInputCount,  // It has one value for each output channel.
    // The thresholds are a [2, channels] matrix of low and high bounds. With them the output is not
    // y, but bit-packed signs: -1 for a sum below its low bound, and 1 for one above its high
    // bound.
    kThresholds,
    kCount
  };
};

// MobileNetV2's block of three convolutions: a 1x1 expansion, a depthwise convolution, and a 1x1
// projection to which the residual is added. Either 1x1 convolution may be left out. The node has
// the depthwise convolution's strides, pads and so on as its attributes.
inline constexpr const char* kInvertedResidual = "ragtime.InvertedResidual";

// All the inputs of ragtime.InvertedResidual. The first four lie where any other convolution has
// its own, so code that applies to every convolution applies to this one.
struct InvertedResidualInput {
  enum {
    kX = ProductInput::kX,
    kDepthwiseWeights = ProductInput::kWeights,
    kDepthwiseBias = ProductInput::kBias,
    kResidual = ProductInput::kResidual,
    kExpansionWeights,  // The weights of both 1x1 convolutions are [n, k] matrices.
    kExpansionBias,
    kProjectionWeights,
    kProjectionBias,
    kCount
  };
};

// The attributes that hold the kernels::Activation of each of the block's convolutions.
inline constexpr const char* kExpansionActivation = "expansion_activation";
inline constexpr const char* kDepthwiseActivation = "depthwise_activation";
inline constexpr const char* kProjectionActivation = "projection_activation";

// The same block in int8, with no residual. Each convolution has an int8 output, and only constants
// besides its input. The node has the inputs and the attributes of the depthwise convolution, but
// kX is the block's. Those of each 1x1 convolution follow, in the place of its stage.
inline constexpr const char* kIntegerInvertedResidual = "ragtime.IntegerInvertedResidual";

struct IntegerStage {
  int first_input = 0;
  const char* prefix = "";  // The names of the attributes start with this.
};
inline constexpr IntegerStage kExpansionStage = {IntegerInput::kCount, "expansion_"};
inline constexpr IntegerStage kProjectionStage = {2 * IntegerInput::kCount, "projection_"};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_FRAMEWORK_FUSED_H_
