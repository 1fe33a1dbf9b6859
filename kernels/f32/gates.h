// The elementwise part of a recurrent cell's step, for ONNX's default activations. A row's result
// does not depend on its position.

#ifndef RAGTIME_KERNELS_F32_GATES_H_
#define RAGTIME_KERNELS_F32_GATES_H_

#include <cstdint>
#include <optional>

#include "kernels/function.h"
#include "kernels/isa.h"
#include "kernels/tiling.h"

namespace ragtime::kernels {

// Returns the row stride of a state. The kernels work on whole vectors only, so a state's rows are
// padded with values that mean nothing, and every buffer that they read must be followed by
// kGateLanes more floats.
constexpr int64_t StateStride(int64_t units) { return RoundUp(units, kGateLanes); }

// The results of multiplying each row's input and its state by the weights. Each has contiguous
// rows of gates x units.
template <typename T>
struct GateSums {
  int64_t rows;
  int64_t units;
  const T* from_input;
  const T* from_state;
  const T* candidate = nullptr;  // A GRU's `from_state` has only two gates, and its third is here.
  std::optional<float> clip;
};

// Updates both states. `peepholes` is 3 x units, or null. With `coupled`, the forget gate is the
// input gate's complement.
void LstmGates(Isa isa, const GateSums<float>& sums, const float* peepholes, bool coupled,
               float* cell, float* hidden);

// Applies an RNN's or a GRU's gates. `output` is laid out as a state, and may be `hidden`.
void Gates(Isa isa, GateFunction function, const GateSums<float>& sums, const float* hidden,
           float* output);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_GATES_H_
