#include "kernels/f32/gates.h"

#include <limits>
#include <vector>

#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

constexpr float kNoClip = std::numeric_limits<float>::max();

View<3> SumsView(const GateSums<float>& sums, const float* data, int64_t gates) {
  return {data, {{StateStride(sums.units)}, {gates, sums.units}, {sums.rows, gates * sums.units}}};
}

View<2> StateView(const GateSums<float>& sums, const float* data) {
  return {data, {{StateStride(sums.units)}, {sums.rows, StateStride(sums.units)}}};
}

}  // namespace

void LstmGates(Isa isa, const GateSums<float>& sums, const float* peepholes, bool coupled,
               float* cell, float* hidden) {
  const bool plain = peepholes == nullptr && !coupled && !sums.clip;
  const int64_t width = StateStride(sums.units);
  const std::vector<float> zeros(plain || peepholes != nullptr ? 0 : width);
  const Axis gates = {3, peepholes != nullptr ? sums.units : 0};
  TableFor(isa).lstm_gates(
      SumsView(sums, sums.from_input, 4), SumsView(sums, sums.from_state, 4), StateView(sums, cell),
      plain, View(peepholes != nullptr ? peepholes : zeros.data(), {{width}, gates}),
      sums.clip.value_or(kNoClip), coupled, StateView(sums, cell), StateView(sums, hidden));
}

void Gates(Isa isa, GateFunction function, const GateSums<float>& sums, const float* hidden,
           float* output) {
  const bool rnn = function == GateFunction::kRnnTanh || function == GateFunction::kRnnRelu;
  TableFor(isa).gates(static_cast<int>(function), SumsView(sums, sums.from_input, rnn ? 1 : 3),
                      SumsView(sums, sums.from_state, rnn ? 1 : 2),
                      View(sums.candidate, {{StateStride(sums.units)}, {sums.rows, sums.units}}),
                      StateView(sums, hidden), !sums.clip, sums.clip.value_or(kNoClip),
                      StateView(sums, output));
}

}  // namespace ragtime::kernels
