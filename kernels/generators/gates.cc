// Applies a GateFunction: one step of an RNN, or part of a GRU's step, after the matrix
// multiplications. A GRU's gates come in ONNX's order: update, reset and candidate. `output` may be
// `hidden`.

#include "kernels/generators/gates.h"

#include "kernels/function.h"

namespace ragtime::kernels {
namespace {

class Gates : public Halide::Generator<Gates> {
 public:
  Input<int32_t> function{"function"};
  Input<Buffer<float>> from_input{"from_input", 3};  // (unit, gate, row)
  Input<Buffer<float>> from_state{"from_state", 3};  // (unit, gate, row), but no candidate
  Input<Buffer<float>> candidate{"candidate", 2};    // (unit, row), for a GRU
  Input<Buffer<float>> hidden{"hidden", 2};
  Input<bool> plain{"plain"};
  Input<float> clip{"clip"};
  Output<Buffer<float>> output{"output", 2};

  void generate() {
    using enum GateFunction;
    Var unit("unit"), row("row");
    const auto sum = [&](int gate, const Expr& recurrent) {
      return Clipped(plain, from_input(unit, gate, row) + recurrent, clip);
    };
    const Expr first = sum(0, from_state(unit, 0, row));
    const Expr reset = Gate(sum(1, from_state(unit, 1, row)));
    const auto updated = [&](const Expr& recurrent) {
      const Expr keep = Gate(first);
      return (1 - keep) * Tanh(sum(2, recurrent)) + keep * hidden(unit, row);
    };
    const std::vector<std::pair<GateFunction, Expr>> cases = {
        {kRnnRelu, KeepNan(first, max(first, 0.0F))},
        {kGruReset, reset * hidden(unit, row)},
        {kGruUpdate, updated(candidate(unit, row))},
        {kGruResetAndUpdate, updated(reset * candidate(unit, row))}};
    Expr result = Tanh(first);
    for (const auto& [name, value] : cases) {
      result = select(function == static_cast<int>(name), value, result);
    }
    output(unit, row) = result;

    StartAtZero(from_input, from_state, candidate, hidden, output);
    output.vectorize(unit, kGateLanes, TailStrategy::RoundUp);
    for (const auto& [name, value] : cases) {
      output.specialize(function == static_cast<int>(name)).specialize(plain);
    }
    output.specialize(plain);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Gates, gates)
