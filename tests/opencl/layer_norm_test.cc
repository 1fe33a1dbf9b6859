#include "kernels/opencl/layer_norm.h"

#include <numeric>

#include "tests/opencl/kernel_test.h"

namespace ragtime::opencl {
namespace {

IN_EACH_STORAGE(LayerNormTest);

TEST_P(LayerNormTest, MatchesReferenceWithTheSameBitsAlone) {
  for (int i = 0; i < 40; ++i) {
    SCOPED_TRACE(i);
    const int64_t length = random_.Int(1, i % 2 == 0 ? 20 : 800);
    std::vector<LayerNorm::Item> items;
    int64_t inputs = 0, outputs = 0;
    for (int64_t count = random_.Int(1, 6); count > 0; --count) {
      items.push_back({random_.Int(1, 4), inputs + random_.Int(0, 2)});
      inputs = items.back().input_offset + items.back().vectors * length;
      outputs += items.back().vectors * length;
    }
    std::vector<float> input = RandomNumbers(inputs);
    const float shift = i % 4 == 1 ? 100 : 0;  // A large mean must not swamp the variance.
    for (float& x : input) x = Rounded(x + shift);
    const std::vector<float> scale = RandomNumbers(length);
    const std::vector<float> bias = RandomNumbers(random_.Coin() ? length : 0);
    LayerNorm problem = {storage(),  length,     1e-3F,
                         Put(input), Put(scale), bias.empty() ? nullptr : Put(bias),
                         items};
    const auto run = [&](const Memory& memory) {
      problem.output = memory;
      return problem.Run(*stream_);
    };
    const std::vector<float> output = Output(outputs, run);

    const float* result = output.data();
    for (const auto& [vectors, offset] : items) {
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const float* x = &input[offset + vector * length];
        const double mean = std::accumulate(x, x + length, 0.0) / static_cast<double>(length);
        double squares = 0;
        for (int64_t j = 0; j < length; ++j) squares += (x[j] - mean) * (x[j] - mean);
        const double gain = 1 / std::sqrt(squares / static_cast<double>(length) + problem.epsilon);
        for (int64_t j = 0; j < length; ++j) {
          const double expected = (x[j] - mean) * gain * scale[j] + (bias.empty() ? 0 : bias[j]);
          ASSERT_NEAR(*result++, expected,
                      RoundingError(expected) + 8 * kernels::kEpsilon * (1 + shift) * gain);
        }
      }
    }

    problem.items = {items.back()};
    const int64_t size = items.back().vectors * length;
    ASSERT_TRUE(kernels::SameBits(Output(size, run).data(), &output[outputs - size], size));
  }
}

}  // namespace
}  // namespace ragtime::opencl
