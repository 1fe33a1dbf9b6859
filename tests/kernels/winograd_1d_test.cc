#include "kernels/winograd/winograd_1d.h"

#include "tests/kernels/kernel_test.h"
#include "tests/kernels/random_windows.h"

namespace ragtime::kernels {
namespace {

struct Problem {
  Problem(Random& random, Isa isa, int64_t length)
      : winograd{isa, random.Int(Winograd1d::kLeastChannels, 35),
                 random.Int(Winograd1d::kLeastChannels, length < 100 ? 70 : 20), random.Int(2, 13)},
        x(RandomLine(random, length, winograd.taps)),
        input(random.Floats(x.input * winograd.channels)),
        weights(random.Floats(winograd.filters * winograd.channels * winograd.taps, 0.2F)),
        bias(random.Floats(winograd.filters)),
        residual(random.Floats(random.Coin() ? x.output * winograd.filters : 0)),
        slopes(random.Floats(winograd.filters)),
        packed(winograd.PackedSize()),
        output(x.output * winograd.filters, NAN) {
    if (random.Coin()) activation = GentleActivation(random, slopes);
    winograd.Pack(weights.data(), bias.data(), packed.data());
    winograd.packed = packed.data();
  }

  // Pads may be wider than the kernel, or the input.
  static WindowAxis RandomLine(Random& random, int64_t length, int64_t taps) {
    WindowAxis x = {.input = length,
                    .kernel = taps,
                    .dilation = random.Coin() ? 1 : random.Int(2, 5),
                    .pad_begin = random.Int(0, 40),
                    .pad_end = random.Int(0, 40)};
    x.output = x.input + x.pad_begin + x.pad_end - (x.kernel - 1) * x.dilation;
    return x.output < 1 ? RandomLine(random, length, taps) : x;
  }

  // Returns whether every block was finite.
  bool Run() {
    const Winograd1d::Sequence sequence = {
        x, input.data(), residual.empty() ? nullptr : residual.data(), activation, output.data()};
    bool finite = true;
    for (int64_t block = 0; block < winograd.Blocks(x); ++block) {
      Guarded<float> scratch(winograd.ScratchSize(x), NAN);
      finite &= winograd.Run(sequence, block, scratch.data());
    }
    return finite;
  }

  double Expected(int64_t pixel, int64_t filter) const {
    double sum =
        bias[filter] + (residual.empty() ? 0 : residual[pixel * winograd.filters + filter]);
    for (int64_t tap = 0; tap < winograd.taps; ++tap) {
      const int64_t source = Source({.x = x}, pixel, tap);
      for (int64_t c = 0; source >= 0 && c < winograd.channels; ++c) {
        sum += double{input[source * winograd.channels + c]} *
               weights[(filter * winograd.channels + c) * winograd.taps + tap];
      }
    }
    return Reference(activation, sum, filter);
  }

  Winograd1d winograd;
  WindowAxis x;
  Guarded<float> input, weights, bias, residual, slopes, packed, output;
  Activation activation;
};

ON_EACH_ISA(Winograd1dTest);

TEST_P(Winograd1dTest, MatchesReference) {
  for (int i = 0; i < 40; ++i) {
    SCOPED_TRACE(i);
    Problem problem(random_, isa(), random_.Int(1, i % 4 == 0 ? 1500 : 60));
    ASSERT_TRUE(problem.Run());
    for (int64_t at = 0; at < std::ssize(problem.output); ++at) {
      const auto [pixel, filter] = std::div(at, problem.winograd.filters);
      ASSERT_NEAR(problem.output[at], problem.Expected(pixel, filter), 100 * kEpsilon) << at;
    }
  }
}

TEST_P(Winograd1dTest, ReportsAValueThatIsNotFinite) {
  for (int i = 0; i < 40; ++i) {
    Problem problem(random_, isa(), random_.Int(60, 99));
    problem.input[random_.Int(0, std::ssize(problem.input) - 1)] = i % 2 == 0 ? NAN : kInfinity;
    ASSERT_FALSE(problem.Run()) << i;
  }
}

}  // namespace
}  // namespace ragtime::kernels
