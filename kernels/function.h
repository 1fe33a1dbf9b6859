// The elementwise functions that have vector kernels.

#ifndef KERNELS_FUNCTION_H_
#define KERNELS_FUNCTION_H_

namespace ragtime::kernels {

enum class UnaryFunction { kRelu, kSigmoid, kTanh, kGelu, kGeluTanh, kErf, kExp };

enum class BinaryFunction { kAdd, kSub, kMul, kDiv };

}  // namespace ragtime::kernels

#endif  // KERNELS_FUNCTION_H_
