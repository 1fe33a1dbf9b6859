// Scalar versions of the functions in kernels/f32/gates.h. They take any activations, and doubles
// too.

#ifndef RAGTIME_ENGINE_OPERATORS_RECURRENT_PLAIN_GATES_H_
#define RAGTIME_ENGINE_OPERATORS_RECURRENT_PLAIN_GATES_H_

#include <algorithm>

#include "absl/types/span.h"
#include "engine/operators/recurrent/activation.h"
#include "kernels/f32/gates.h"

namespace ragtime::ops {

inline double Clipped(double x, std::optional<float> clip) {
  return clip ? std::clamp<double>(x, -*clip, *clip) : x;
}

template <typename T>
void PlainLstmGates(absl::Span<const Activation> activations, const kernels::GateSums<T>& sums,
                    const T* peepholes, bool coupled, T* cell, T* hidden) {
  enum Gate { kInput, kOutput, kForget, kCandidate };
  const int64_t units = sums.units;
  for (int64_t row = 0; row < sums.rows; ++row) {
    for (int64_t unit = 0; unit < units; ++unit) {
      const int64_t at = row * kernels::StateStride(units) + unit;
      const auto open = [&](Gate gate) {
        const int64_t i = (row * 4 + gate) * units + unit;
        double sum = sums.from_input[i] + sums.from_state[i];
        if (peepholes != nullptr && gate != kCandidate)
          sum += peepholes[gate * units + unit] * cell[at];
        return activations[gate == kCandidate ? 1 : 0](Clipped(sum, sums.clip));
      };
      const double input = open(kInput);
      const double forget = coupled ? 1 - input : open(kForget);
      cell[at] = static_cast<T>(forget * cell[at] + input * open(kCandidate));
      hidden[at] = static_cast<T>(open(kOutput) * activations[2](cell[at]));
    }
  }
}

template <typename T>
void PlainGates(absl::Span<const Activation> activations, kernels::GateFunction function,
                const kernels::GateSums<T>& sums, const T* hidden, T* output) {
  using enum kernels::GateFunction;
  const bool rnn = function == kRnnTanh || function == kRnnRelu;
  const int64_t units = sums.units;
  for (int64_t row = 0; row < sums.rows; ++row) {
    const T* from_input = sums.from_input + row * (rnn ? 1 : 3) * units;
    const T* from_state = sums.from_state + row * (rnn ? 1 : 2) * units;
    for (int64_t unit = 0; unit < units; ++unit) {
      const int64_t at = row * kernels::StateStride(units) + unit;
      const auto open = [&](int gate) {
        const int64_t i = gate * units + unit;
        return activations[0](Clipped(from_input[i] + from_state[i], sums.clip));
      };
      const auto updated = [&](double reset) {
        const double sum =
            from_input[2 * units + unit] + reset * sums.candidate[row * units + unit];
        const double keep = open(0);
        return (1 - keep) * activations[1](Clipped(sum, sums.clip)) + keep * hidden[at];
      };
      output[at] =
          static_cast<T>(rnn                     ? open(0)
                         : function == kGruReset ? open(1) * hidden[at]
                                                 : updated(function == kGruUpdate ? 1 : open(1)));
    }
  }
}

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_RECURRENT_PLAIN_GATES_H_
