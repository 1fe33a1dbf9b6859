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

// The type of a quantised GEMM's 32-bit accumulators: INT32, or FP32 for BF16 operands. The
// epilogue adds its offsets only to integers.
enum class SumKind { kIntegers, kFloats };

enum class BinaryFunction { kAdd, kSub, kMul, kDiv };

// The gate arithmetic of one time step. A GRU without linear_before_reset takes two calls,
// kGruReset and kGruUpdate, with a matrix multiplication between them.
enum class GateFunction { kRnnTanh, kRnnRelu, kGruReset, kGruUpdate, kGruResetAndUpdate };

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_FUNCTION_H_
