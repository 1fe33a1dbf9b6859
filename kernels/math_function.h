// The functions of one float that have a vector kernel, but are never fused into a product.

#ifndef RAGTIME_KERNELS_MATH_FUNCTION_H_
#define RAGTIME_KERNELS_MATH_FUNCTION_H_

namespace ragtime::kernels {

// They are named as in ONNX. Selu's gamma is beta, and Shrink's lambd and bias are alpha and beta.
enum class MathFunction {
  kAcos,
  kAcosh,
  kAsin,
  kAsinh,
  kAtan,
  kAtanh,
  kCeil,
  kCelu,
  kCos,
  kCosh,
  kElu,
  kFloor,
  kLog,
  kMish,
  kReciprocal,
  kRound,
  kSelu,
  kShrink,
  kSin,
  kSinh,
  kSoftplus,
  kSoftsign,
  kSqrt,
  kTan,
  kThresholdedRelu
};
inline constexpr int kMathFunctions = static_cast<int>(MathFunction::kThresholdedRelu) + 1;

// The generated sine, cosine and tangent are accurate up to this angle. Beyond it, floats are
// multiples of 2, and pi would need more digits than two doubles hold.
inline constexpr float kLargestAngle = 0x1p24F;

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_MATH_FUNCTION_H_
