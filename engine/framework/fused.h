// The inputs of the products and convolutions that passes make. Each takes only some of them.

#ifndef RAGTIME_ENGINE_FRAMEWORK_FUSED_H_
#define RAGTIME_ENGINE_FRAMEWORK_FUSED_H_

namespace ragtime::ops {

enum FusedInput {
  kX,
  kWeights,
  kBias,
  kResidual,
  kSlopes,  // A PRelu's.
  // For narrow numbers, the sums become (sums + offsets) * (x's scale * scales) before the bias.
  kScales,
  kOffsets,
  kXScale,
  kXZero,
  kWeightZero,
  kThresholds,
  kFusedInputs
};

// Those of ragtime.InvertedResidual, after the first four, which are its depthwise convolution's.
enum InvertedResidualInput {
  kExpansion = kResidual + 1,
  kExpansionBias,
  kProjection,
  kProjectionBias
};

inline constexpr const char* kLinear = "ragtime.Linear";
inline constexpr const char* kConv = "ragtime.Conv";
inline constexpr const char* kConvTranspose = "ragtime.ConvTranspose";
inline constexpr const char* kIntegerLinear = "ragtime.IntegerLinear";
inline constexpr const char* kIntegerConv = "ragtime.IntegerConv";
inline constexpr const char* kBinaryConv = "ragtime.BinaryConv";

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_FRAMEWORK_FUSED_H_
