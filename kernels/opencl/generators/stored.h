// Reading and writing numbers that are stored as floats, or as the bits of halves.

#ifndef RAGTIME_KERNELS_OPENCL_GENERATORS_STORED_H_
#define RAGTIME_KERNELS_OPENCL_GENERATORS_STORED_H_

#include "Halide.h"
#include "kernels/generators/functions.h"

namespace ragtime::opencl {

using Halide::Expr;
using Halide::Func;
using Halide::RDom;
using Halide::Var;

template <typename T, int kRank = 1>
struct BufferInput : Halide::GeneratorInput<Halide::Buffer<T>> {
  explicit BufferInput(const std::string& name)
      : Halide::GeneratorInput<Halide::Buffer<T>>(name, kRank) {}
};

// Threads in a work group: whole warps and wavefronts, and within every device's limit.
inline constexpr int kThreads = 64;

// A function of OpenCL C, or of the prelude in device.cc.
inline Expr Call(Halide::Type type, const std::string& name, const std::vector<Expr>& arguments) {
  return Halide::Internal::Call::make(type, name, arguments, Halide::Internal::Call::PureExtern);
}

// Spelt out, so that no compiler fuses some of a tile's sums and not the others.
inline Expr MultiplyAdd(const Expr& a, const Expr& b, const Expr& sum) {
  return Call(Halide::Float(32), "fma", {a, b, sum});
}

inline Expr Widened(const Expr& stored) {
  return stored.type().is_float() ? stored : Call(Halide::Float(32), "from_half", {stored});
}

template <typename T>
Expr StoredAs(const Expr& value) {
  return std::is_same_v<T, float> ? value : Call(Halide::UInt(16), "to_half", {value});
}

// The caller vouches for `place`.
template <typename T>
Expr Load(const BufferInput<T>& buffer, const Expr& place) {
  return Widened(buffer(unsafe_promise_clamped(place, 0, buffer.dim(0).max())));
}

// For numbers that are not negative, which need none of the corrections of Halide's operators.
inline Expr Quotient(const Expr& a, const Expr& b) { return div_round_to_zero(a, b); }
inline Expr Remainder(const Expr& a, const Expr& b) { return mod_round_to_zero(a, b); }

// The inputs of a kernels::Activation.
template <typename T>
struct ActivationInputs {
  // Most nodes are Plain, and get a kernel without the other functions.
  Expr Plain() const { return function == static_cast<int>(kernels::UnaryFunction::kClip); }

  Expr Apply(const Expr& x, const Expr& column) const {
    const Expr has_slopes = function == static_cast<int>(kernels::UnaryFunction::kPRelu);
    return select(
        Plain(), kernels::Bounded(x, alpha, beta),
        kernels::Activated(function, x, alpha, beta, Load(slopes, select(has_slopes, column, 0))));
  }

  Halide::GeneratorInput<int32_t> function{"activation"};
  Halide::GeneratorInput<float> alpha{"alpha"};
  Halide::GeneratorInput<float> beta{"beta"};
  BufferInput<T> slopes{"slopes"};
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_GENERATORS_STORED_H_
