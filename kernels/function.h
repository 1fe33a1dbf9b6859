// The elementwise functions that have vector kernels.

#ifndef RAGTIME_KERNELS_FUNCTION_H_
#define RAGTIME_KERNELS_FUNCTION_H_

namespace ragtime::kernels {

// Parameters are named as in ONNX. Clip's bounds are alpha and beta.
enum class UnaryFunction {
  kClip,
  kSigmoid,
  kTanh,
  kGelu,
  kGeluTanh,
  kErf,
  kExp,
  kLeakyRelu,
  kPRelu,
  kHardSigmoid,
  kHardSwish,
  kSwish
};
inline constexpr int kUnaryFunctions = static_cast<int>(UnaryFunction::kSwish) + 1;

// What the 32 bits of a sum of narrow numbers hold. Only integers take an offset.
enum class SumKind { kIntegers, kFloats };

enum class BinaryFunction { kAdd, kSub, kMul, kDiv };

// A GRU without linear_before_reset takes two calls, with a product between them.
enum class GateFunction { kRnnTanh, kRnnRelu, kGruReset, kGruUpdate, kGruResetAndUpdate };

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_FUNCTION_H_
