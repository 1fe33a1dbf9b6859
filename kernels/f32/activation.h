// Activation functions, with their parameters. An element's result does not depend on its position
// in the matrix.

#ifndef RAGTIME_KERNELS_F32_ACTIVATION_H_
#define RAGTIME_KERNELS_F32_ACTIVATION_H_

#include <cstdint>
#include <limits>
#include <utility>

#include "kernels/function.h"
#include "kernels/isa.h"
#include "kernels/matrix.h"

namespace ragtime::kernels {

// A default-constructed Activation is the identity.
struct Activation {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  // Whether the function is a clip, as Relu and Relu6 are. GEMMs and convolutions apply a clip in
  // registers, and any other function in a second pass.
  bool only_bounds() const { return function == UnaryFunction::kClip; }
  bool changes_nothing() const { return only_bounds() && alpha == -kInfinity && beta == kInfinity; }
  std::pair<float, float> Bounds() const {
    return only_bounds() ? std::pair(alpha, beta) : std::pair(-kInfinity, kInfinity);
  }

  // Returns the same activation for a matrix that starts at column `column`.
  Activation From(int64_t column) const {
    return {function, alpha, beta, slopes != nullptr ? slopes + column : nullptr};
  }

  bool operator==(const Activation&) const = default;

  UnaryFunction function = UnaryFunction::kClip;
  float alpha = -kInfinity;
  float beta = kInfinity;
  const float* slopes = nullptr;  // A kPRelu has one slope for each column.
};

// Applies the activation to each element. `output` may be the same matrix as `input`.
void Activate(Isa isa, const Activation& activation, Matrix<const float> input,
              Matrix<float> output);

inline void Activate(Isa isa, const Activation& activation, Matrix<float> values) {
  Activate(isa, activation, {values.data, values.rows, values.columns, values.row_stride}, values);
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_ACTIVATION_H_
