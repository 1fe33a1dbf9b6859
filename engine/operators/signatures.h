// The inputs that each operator takes, for the table in registry.cc.

#ifndef RAGTIME_ENGINE_OPERATORS_SIGNATURES_H_
#define RAGTIME_ENGINE_OPERATORS_SIGNATURES_H_

#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "engine/tensor/dtype.h"

namespace ragtime::signatures {

struct Input {
  // The name is only documentation. Error messages give an input's position.
  std::string_view name;
  std::optional<TypeSet> types;  // The element types that it may have, or kT.
  bool required = true;
  bool repeats = false;  // Whether any number of such inputs may follow. Only the last may repeat.
};

using Signature = absl::Span<const Input>;

// Stands for ONNX's type variable T. The first input that is marked kT decides what T is, and the
// others must have the same type. Every signature has at least one.
inline constexpr std::optional<TypeSet> kT = std::nullopt;

inline constexpr TypeSet kFp32 = {DType::kFloat32};
inline constexpr TypeSet kInt32 = {DType::kInt32};
inline constexpr TypeSet kUint8 = {DType::kUint8};

constexpr Input Required(std::string_view name, std::optional<TypeSet> types) {
  return {.name = name, .types = types, .required = true};
}

constexpr Input Optional(std::string_view name, std::optional<TypeSet> types) {
  return {.name = name, .types = types, .required = false};
}

constexpr Input Repeated(Input input) {
  input.repeats = true;
  return input;
}

// The formatter would pack long signatures into columns, which hides the order of the inputs.
// clang-format off

// Signatures that many operators share.

inline constexpr Input kUnary[] = {Required("x", kT)};
inline constexpr Input kBinary[] = {Required("a", kT), Required("b", kT)};
inline constexpr Input kVariadic[] = {Repeated(Required("inputs", kT))};
inline constexpr Input kDataAndAxes[] = {Required("data", kT), Optional("axes", kIndices)};
inline constexpr Input kDataAndIndices[] = {Required("data", kT), Required("indices", kIndices)};
inline constexpr Input kDataAndShape[] = {Required("data", kT), Required("shape", kIndices)};

// ONNX's operators. An input is optional if any opset leaves it out or has it as an attribute.

inline constexpr Input kBatchNormalization[] = {
    Required("x", kT),
    Required("scale", kWideNumbers),
    Required("bias", kWideNumbers),
    Required("mean", kWideNumbers),
    Required("variance", kWideNumbers),
};
inline constexpr Input kClip[] = {Required("x", kT), Optional("min", kT), Optional("max", kT)};
inline constexpr Input kCol2Im[] = {
    Required("x", kT),
    Required("image_shape", kIndices),
    Required("block_shape", kIndices),
};
inline constexpr Input kConv[] = {Required("x", kT), Required("weights", kT), Optional("bias", kT)};
inline constexpr Input kCumulative[] = {Required("x", kT), Required("axis", kIndices)};
inline constexpr Input kDequantizeLinear[] = {
    Required("x", kT),
    Required("scale", kFp32),
    Optional("zero_point", kCopyable),
};
inline constexpr Input kDft[] = {
    Required("x", kT),
    Optional("dft_length", kIndices),
    Optional("axis", kIndices),
};
inline constexpr Input kDropout[] = {
    Required("data", kT),
    Optional("ratio", kAnyType),
    Optional("training_mode", kBools),
};
inline constexpr Input kGemm[] = {Required("a", kT), Required("b", kT), Optional("c", kT)};
inline constexpr Input kGridSample[] = {Required("x", kT), Required("grid", kT)};
inline constexpr Input kGroupOrInstanceNormalization[] = {
    Required("x", kT),
    Required("scale", kT),
    Required("bias", kT),
};
inline constexpr Input kIf[] = {
    Required("condition", kT),
    Repeated(Optional("captured_values", kCopyable)),
};
inline constexpr Input kLayerNormalization[] = {
    Required("x", kT),
    Required("scale", kT),
    Optional("bias", kT),
};
inline constexpr Input kLinearAttention[] = {
    Required("query", kT),
    Required("key", kT),
    Required("value", kT),
    Optional("past_state", kT),
    Optional("decay", kT),
    Optional("beta", kT),
};
inline constexpr Input kLoop[] = {
    Optional("trip_count", kT),
    Repeated(Optional("condition_and_values", kCopyable)),
};
inline constexpr Input kLstm[] = {
    Required("x", kT),
    Required("weights", kT),
    Required("recurrence_weights", kT),
    Optional("bias", kT),
    Optional("sequence_lens", kIndices),
    Optional("initial_h", kT),
    Optional("initial_c", kT),
    Optional("peepholes", kT),
};
inline constexpr Input kMatMulInteger[] = {
    Required("a", kT),
    Required("b", kInt8Types),
    Optional("a_zero_point", kInt8Types),
    Optional("b_zero_point", kInt8Types),
};
inline constexpr Input kMelWeightMatrix[] = {
    Required("num_mel_bins", kT),
    Required("dft_length", kIndices),
    Required("sample_rate", kIndices),
    Required("lower_edge_hertz", kWideNumbers),
    Required("upper_edge_hertz", kWideNumbers),
};
inline constexpr Input kNonMaxSuppression[] = {
    Required("boxes", kT),
    Required("scores", kT),
    Optional("max_output_boxes_per_class", kIndices),
    Optional("iou_threshold", kT),
    Optional("score_threshold", kT),
};
inline constexpr Input kPad[] = {
    Required("data", kT),
    Optional("pads", kIndices),
    Optional("constant_value", kT),
    Optional("axes", kIndices),
};
inline constexpr Input kPow[] = {Required("base", kT), Required("exponent", kWideNumbers)};
inline constexpr Input kQuantizeLinear[] = {
    Required("x", kT),
    Required("scale", kT),
    Optional("zero_point", kCopyable),
};
inline constexpr Input kRange[] = {
    Required("start", kT),
    Required("limit", kT),
    Required("delta", kT),
};
inline constexpr Input kResize[] = {
    Required("x", kT),
    Optional("roi", kWideNumbers),
    Optional("scales", kWideNumbers),
    Optional("sizes", kIndices),
};
inline constexpr Input kRnnOrGru[] = {
    Required("x", kT),
    Required("weights", kT),
    Required("recurrence_weights", kT),
    Optional("bias", kT),
    Optional("sequence_lens", kIndices),
    Optional("initial_h", kT),
};
inline constexpr Input kRoiAlign[] = {
    Required("x", kT),
    Required("rois", kT),
    Required("batch_indices", kIndices),
};
inline constexpr Input kScatter[] = {
    Required("data", kT),
    Required("indices", kIndices),
    Required("updates", kT),
};
inline constexpr Input kSlice[] = {
    Required("data", kT),
    Optional("starts", kIndices),
    Optional("ends", kIndices),
    Optional("axes", kIndices),
    Optional("steps", kIndices),
};
inline constexpr Input kSplit[] = {Required("data", kT), Optional("sizes", kIndices)};
inline constexpr Input kTile[] = {Required("data", kT), Required("repeats", kIndices)};
inline constexpr Input kTopK[] = {Required("x", kT), Optional("k", kIndices)};
inline constexpr Input kWhere[] = {
    Required("condition", kBools),
    Required("x", kT),
    Required("y", kT),
};

// The operators of the domain com.microsoft.
inline constexpr Input kGatherBlockQuantized[] = {
    Required("data", kT),
    Required("indices", kIndices),
    Required("scales", kFp32),
    Optional("zero_points", kT),
};

// The operators of the domain ai.ragtime.

inline constexpr Input kToSequence[] = {Required("data", kT), Optional("lengths", kIndices)};
inline constexpr Input kToSequenceLike[] = {Required("data", kT), Required("like", kAnyType)};

// The operators that passes make. Matrix multiplications and convolutions take their inputs in the
// order that engine/framework/fused.h gives.

inline constexpr Input kFusedAttention[] = {
    Required("query", kT),
    Required("key", kT),
    Required("value", kT),
    Optional("mask", kT),
};
inline constexpr Input kInt8Arithmetic[] = {Required("a", kT), Required("b", kInt8Types)};
inline constexpr Input kFusedFloat[] = {
    Required("x", kT),
    Required("weights", kT),
    Optional("bias", kT),
    Optional("residual", kT),
    Optional("slopes", kT),
};
inline constexpr Input kFusedInt8[] = {
    Required("x", kT),
    Required("weights", kInt8Types),
    Optional("bias", kFp32),
    Optional("residual", kFp32),
    Optional("slopes", kFp32),
    Optional("scales", kFp32),
    Optional("offsets", kInt32),
    Optional("x_scale", kFp32),
    Optional("x_zero_point", kInt8Types),
    Optional("weight_zero_point", kInt8Types),
};
inline constexpr Input kIntegerInvertedResidual[] = {
    Required("x", kT),
    Repeated(Optional("constants", kInt8Types | kFp32 | kInt32)),
};
inline constexpr Input kBinaryConv[] = {
    Required("x", kT),
    Required("weights", kFp32),
    Optional("bias", kFp32),
    Optional("residual", kFp32),
    Optional("slopes", kFp32),
    Optional("scales", kFp32),
    Optional("thresholds", kInt32),
};
inline constexpr Input kInvertedResidual[] = {
    Required("x", kT),
    Required("depthwise_weights", kT),
    Optional("depthwise_bias", kT),
    Optional("residual", kT),
    Optional("expansion_weights", kT),
    Optional("expansion_bias", kT),
    Optional("projection_weights", kT),
    Optional("projection_bias", kT),
};
inline constexpr Input kBlockLinear[] = {
    Required("x", kT),
    Required("weights", kUint8),
    Optional("bias", kT),
    Optional("residual", kT),
    Optional("slopes", kT),
    Required("scales", kT),
    Optional("zero_points", kUint8),
};
inline constexpr Input kCachedAttention[] = {
    Required("queries", kT),
    Optional("keys", kT),
    Optional("values", kT),
    Optional("bias", kT),
    Optional("cosines", kT),
    Optional("sines", kT),
};
inline constexpr Input kCall[] = {Required("first", kT), Repeated(Optional("others", kSendable))};
inline constexpr Input kCountNgrams[] = {
    Required("tokens", kT),
    Required("edges", kT),
    Required("columns", kT),
};
inline constexpr Input kForest[] = {
    Required("x", kT),
    Required("nodes", kNumbers),
    Required("weights", kNumbers),
    Required("sources", kNumbers),
    Required("bases", kFloats),
};
inline constexpr Input kGroupedProducts[] = {
    Required("rows", kT),
    Required("matrices", kT),
    Required("groups", kIndices),
};
inline constexpr Input kDensify[] = {
    Required("bounds", kInt32),
    Required("columns", kInt32),
    Required("values", kT),
};
inline constexpr Input kGradient[] = {
    Required("y", kT),
    Optional("seed", kT),
    Repeated(Required("variables", kFloats)),
};
inline constexpr Input kProjections[] = {
    Required("x", kT),
    Repeated(Optional("products_and_factors", kFp32 | kUint8)),
};

inline constexpr Input kRecurrentGradient[] = {
    Required("trace", kT),
    Required("y", kT),
    Required("recurrence_weights", kT),
    Optional("peepholes", kT),
    Optional("sequence_lens", kIndices),
    Repeated(Optional("initial_states_and_gradients", kT)),
};
inline constexpr Input kRequire[] = {Required("data", kT), Required("conditions", kBools)};
inline constexpr Input kSparseLinear[] = {
    Required("bounds", kInt32),
    Required("weights", kT),
    Optional("bias", kT),
    Optional("residual", kT),
    Optional("slopes", kT),
    Required("columns", kInt32),
    Required("values", kT),
};
inline constexpr Input kRescaleEdges[] = {
    Required("pooled", kT),
    Required("is_last", kBools),
    Required("seen", kIndices),
};
inline constexpr Input kWindow[] = {
    Required("is_last", kT),
    Required("seen", kIndices),
    Repeated(Required("streams", kAnyType)),
};

// clang-format on

}  // namespace ragtime::signatures

#endif  // RAGTIME_ENGINE_OPERATORS_SIGNATURES_H_
