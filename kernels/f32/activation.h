// A function of one float, with its parameters. An element's result does not depend on its
// position.

#ifndef RAGTIME_KERNELS_F32_ACTIVATION_H_
#define RAGTIME_KERNELS_F32_ACTIVATION_H_

#include <cstdint>
#include <limits>
#include <utility>

#include "kernels/function.h"
#include "kernels/isa.h"
#include "kernels/matrix.h"

namespace ragtime::kernels {

// As it comes, it changes nothing.
struct Activation {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  // Products and convolutions apply these in registers, and any other function afterwards.
  bool only_bounds() const { return function == UnaryFunction::kClip; }
  bool changes_nothing() const { return only_bounds() && alpha == -kInfinity && beta == kInfinity; }
  std::pair<float, float> Bounds() const {
    return only_bounds() ? std::pair(alpha, beta) : std::pair(-kInfinity, kInfinity);
  }

  // For the columns from `column` on.
  Activation From(int64_t column) const {
    return {function, alpha, beta, slopes != nullptr ? slopes + column : nullptr};
  }

  UnaryFunction function = UnaryFunction::kClip;
  float alpha = -kInfinity;
  float beta = kInfinity;
  const float* slopes = nullptr;  // For kPRelu, one for each column.
};

// `output` may be `input`.
void Activate(Isa isa, const Activation& activation, Matrix<const float> input,
              Matrix<float> output);

inline void Activate(Isa isa, const Activation& activation, Matrix<float> values) {
  Activate(isa, activation, {values.data, values.rows, values.columns, values.row_stride}, values);
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_ACTIVATION_H_
