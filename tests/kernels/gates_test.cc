#include "kernels/f32/gates.h"

#include <algorithm>

#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

double Sigmoid(double x) { return Reference({UnaryFunction::kSigmoid}, x); }

struct Problem {
  Problem(Random& random, int input_gates, int state_gates)
      : rows(random.Int(1, 5)),
        units(random.Int(1, 70)),
        input_gates(input_gates),
        state_gates(state_gates),
        from_input(random.Floats(rows * input_gates * units + kGateLanes, 4)),
        from_state(random.Floats(rows * state_gates * units + kGateLanes, 4)),
        candidate(random.Floats(rows * units + kGateLanes)),
        state(random.Floats(rows * StateStride(units))),
        clip(random.Coin() ? std::optional(1.5F) : std::nullopt) {}

  // Of the rows from `first` on.
  GateSums<float> Sums(int64_t first = 0) const {
    return {rows - first,
            units,
            &from_input[first * input_gates * units],
            &from_state[first * state_gates * units],
            &candidate[first * units],
            clip};
  }

  // A gate's input, with `more` added. Gates that `from_state` lacks have only that.
  double Sum(int64_t row, int gate, int64_t unit, double more = 0) const {
    double sum = from_input[(row * input_gates + gate) * units + unit] + more;
    if (gate < state_gates) sum += from_state[(row * state_gates + gate) * units + unit];
    return clip ? std::clamp<double>(sum, -*clip, *clip) : sum;
  }

  const int64_t rows, units;
  const int input_gates, state_gates;
  Guarded<float> from_input, from_state, candidate, state;
  const std::optional<float> clip;
};

ON_EACH_ISA(GatesTest);

TEST_P(GatesTest, LstmMatchesReferenceWithTheSameBitsInAnyRow) {
  for (int i = 0; i < 200; ++i) {
    const Problem p(random_, 4, 4);
    const bool peeps = random_.Coin();
    const bool coupled = random_.Coin();
    const Guarded<float> peepholes = random_.Floats(3 * p.units + kGateLanes, peeps ? 1 : 0);
    const float* given = peeps ? peepholes.data() : nullptr;
    Guarded<float> cell = p.state;
    Guarded<float> hidden(cell.size());
    LstmGates(isa(), p.Sums(), given, coupled, cell.data(), hidden.data());
    for (int64_t row = 0; row < p.rows; ++row) {
      for (int64_t unit = 0; unit < p.units; ++unit) {
        const int64_t at = row * StateStride(p.units) + unit;
        const auto open = [&](int gate, double seen) {
          return Sigmoid(p.Sum(row, gate, unit, peepholes[gate * p.units + unit] * seen));
        };
        const double input = open(0, p.state[at]);
        const double forget = coupled ? 1 - input : open(2, p.state[at]);
        const double next = forget * p.state[at] + input * std::tanh(p.Sum(row, 3, unit));
        ASSERT_NEAR(cell[at], next, 10 * kEpsilon);
        ASSERT_NEAR(hidden[at], open(1, next) * std::tanh(next), 10 * kEpsilon);
      }
    }

    const int64_t last = (p.rows - 1) * StateStride(p.units);
    Guarded<float> lone_cell(p.state.begin() + last, p.state.end());
    Guarded<float> lone(lone_cell.size());
    LstmGates(isa(), p.Sums(p.rows - 1), given, coupled, lone_cell.data(), lone.data());
    ASSERT_TRUE(SameBits(lone.data(), &hidden[last], p.units));
  }
}

TEST_P(GatesTest, OthersMatchReferenceWithTheSameBitsInAnyRow) {
  using enum GateFunction;
  for (int i = 0; i < 300; ++i) {
    const GateFunction function =
        std::array{kRnnTanh, kRnnRelu, kGruReset, kGruUpdate, kGruResetAndUpdate}[i % 5];
    const bool rnn = i % 5 < 2;
    const Problem p(random_, rnn ? 1 : 3, rnn ? 1 : 2);
    Guarded<float> hidden = p.state;
    Gates(isa(), function, p.Sums(), hidden.data(), hidden.data());
    const auto expected = [&](int64_t row, int64_t unit, double before) {
      const double first = p.Sum(row, 0, unit);
      if (rnn) return function == kRnnTanh ? std::tanh(first) : std::max(first, 0.0);
      const double reset = Sigmoid(p.Sum(row, 1, unit));
      if (function == kGruReset) return reset * before;
      const double recurrent =
          p.candidate[row * p.units + unit] * (function == kGruUpdate ? 1 : reset);
      return std::lerp(std::tanh(p.Sum(row, 2, unit, recurrent)), before, Sigmoid(first));
    };
    for (int64_t row = 0; row < p.rows; ++row) {
      for (int64_t unit = 0; unit < p.units; ++unit) {
        const int64_t at = row * StateStride(p.units) + unit;
        ASSERT_NEAR(hidden[at], expected(row, unit, p.state[at]), 10 * kEpsilon) << i % 5;
      }
    }

    const int64_t last = (p.rows - 1) * StateStride(p.units);
    Guarded<float> lone(StateStride(p.units));
    Gates(isa(), function, p.Sums(p.rows - 1), &p.state[last], lone.data());
    ASSERT_TRUE(SameBits(lone.data(), &hidden[last], p.units));
  }
}

TEST_P(GatesTest, NanStaysInItsUnitAndInfinitySaturates) {
  for (int i = 0; i < 20; ++i) {
    Problem p(random_, 4, 4);
    if (p.units < 2) continue;
    p.from_input[0] = NAN;
    p.from_input[1] = kInfinity;
    Guarded<float> hidden(p.state.size());
    LstmGates(isa(), p.Sums(), nullptr, false, p.state.data(), hidden.data());
    EXPECT_TRUE(std::isnan(hidden[0]));
    EXPECT_TRUE(
        std::all_of(&hidden[1], &hidden[p.units], [](float h) { return std::abs(h) <= 1; }));
  }
}

}  // namespace
}  // namespace ragtime::kernels
