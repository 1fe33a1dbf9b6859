// One step of an LSTM, after its matrix multiplications. Gates come in ONNX's order: input, output,
// forget and candidate. `cell` may be `previous`.

#include "kernels/generators/gates.h"

namespace ragtime::kernels {
namespace {

class LstmGates : public Halide::Generator<LstmGates> {
 public:
  Input<Buffer<float>> from_input{"from_input", 3};  // (unit, gate, row)
  Input<Buffer<float>> from_state{"from_state", 3};
  Input<Buffer<float>> previous{"previous", 2};  // (unit, row)
  // Whether to ignore `peepholes`, `clip` and `coupled`.
  Input<bool> plain{"plain"};
  Input<Buffer<float>> peepholes{"peepholes", 2};  // (unit, gate)
  Input<float> clip{"clip"};
  Input<bool> coupled{"coupled"};
  Output<Buffer<float>> cell{"cell", 2};
  Output<Buffer<float>> hidden{"hidden", 2};

  void generate() {
    enum { kInput, kOutput, kForget, kCandidate };
    Var unit("unit"), row("row");
    const auto sum = [&](int gate) {
      return from_input(unit, gate, row) + from_state(unit, gate, row);
    };
    const auto open = [&](int gate, const Expr& seen) {
      const Expr peeped = select(plain, sum(gate), sum(gate) + peepholes(unit, gate) * seen);
      return Gate(Clipped(plain, peeped, clip));
    };
    const Expr before = previous(unit, row);
    const Expr input = open(kInput, before);
    const Expr forget = select(!plain && coupled, 1 - input, open(kForget, before));
    cell(unit, row) = forget * before + input * Tanh(Clipped(plain, sum(kCandidate), clip));
    hidden(unit, row) = open(kOutput, cell(unit, row)) * Tanh(cell(unit, row));

    StartAtZero(from_input, from_state, previous, peepholes, cell, hidden);
    for (auto* output : {&cell, &hidden}) {
      output->vectorize(unit, kGateLanes, TailStrategy::RoundUp).specialize(plain);
    }
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::LstmGates, lstm_gates)
