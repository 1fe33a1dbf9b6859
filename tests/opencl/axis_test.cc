// The kernels that work along one axis: softmax, gathering, and the pooling of a download.

#include "kernels/opencl/gather.h"
#include "kernels/opencl/softmax.h"
#include "tests/opencl/kernel_test.h"

namespace ragtime::opencl {
namespace {

// Arrays of different shapes in one buffer, with gaps between them.
struct RandomArrays {
  struct Array {
    int64_t At(int64_t outer, int64_t step, int64_t inner) const {
      return (outer * axis.length + step) * axis.inner + inner;
    }
    int64_t size() const { return axis.outer * axis.length * axis.inner; }

    Axis axis;
    int64_t offset;
  };

  RandomArrays(Random& random, int64_t longest) {
    for (int64_t count = random.Int(1, 5); count > 0; --count) {
      const Axis axis = {random.Int(1, 3), random.Int(1, longest), random.Int(1, 4)};
      arrays.push_back({axis, elements + random.Int(0, 2)});
      elements = arrays.back().offset + arrays.back().size();
    }
  }

  std::vector<Array> arrays;
  int64_t elements = 0;
};

std::vector<double> SoftmaxOf(const RandomArrays::Array& array, const float* x, bool logarithm) {
  std::vector<double> results(array.size());
  for (int64_t line = 0; line < array.axis.outer * array.axis.inner; ++line) {
    const auto at = [&](int64_t step) {
      return array.At(line / array.axis.inner, step, line % array.axis.inner);
    };
    double sum = 0;
    for (int64_t step = 0; step < array.axis.length; ++step) sum += std::exp(double{x[at(step)]});
    for (int64_t step = 0; step < array.axis.length; ++step) {
      const double share = std::exp(double{x[at(step)]}) / sum;
      results[at(step)] = logarithm ? std::log(share) : share;
    }
  }
  return results;
}

IN_EACH_STORAGE(AxisTest);

TEST_P(AxisTest, SoftmaxMatchesReferenceWithTheSameBitsAlone) {
  for (int i = 0; i < 40; ++i) {
    SCOPED_TRACE(i);
    const RandomArrays random(random_, i % 4 < 2 ? 9 : 200);
    std::vector<float> input = RandomNumbers(random.elements, 5);
    for (float& x : input) x = Rounded(x + (i % 5 == 0 ? 200 : 0));  // exp(200) is no float.
    input[random_.Int(0, random.elements - 1)] = i % 3 == 0 ? NAN : -kernels::kInfinity;
    Softmax problem = {storage(), /*takes_logarithm=*/i % 2 == 0, Put(input)};
    std::vector<double> expected;
    for (const auto& array : random.arrays) {
      problem.items.push_back({array.axis, array.offset});
      const std::vector<double> own =
          SoftmaxOf(array, &input[array.offset], problem.takes_logarithm);
      expected.insert(expected.end(), own.begin(), own.end());
    }
    const auto run = [&](const Memory& memory) {
      problem.output = memory;
      return problem.Run(*stream_);
    };
    const std::vector<float> output = Output(std::ssize(expected), run);
    for (size_t j = 0; j < output.size(); ++j) {
      const double size = std::isfinite(expected[j]) ? std::abs(expected[j]) : 0;
      const double scale = problem.takes_logarithm ? 1 + size : size;
      const double error = RoundingError(size) + 16 * kernels::kEpsilon * scale;
      ASSERT_THAT(double{output[j]}, testing::NanSensitiveDoubleNear(expected[j], error));
    }

    problem.items = {problem.items.back()};
    const int64_t size = random.arrays.back().size();
    ASSERT_TRUE(kernels::SameBits(Output(size, run).data(), &*(output.end() - size), size));
  }
}

TEST_P(AxisTest, GatherMatchesReference) {
  for (int i = 0; i < 40; ++i) {
    SCOPED_TRACE(i);
    const RandomArrays random(random_, 30);
    const std::vector<float> input = RandomNumbers(random.elements);
    Gather problem = {storage(), Put(input)};
    std::vector<std::vector<int64_t>> lists(random.arrays.size());
    std::vector<float> expected;
    for (size_t next = 0; const auto& array : random.arrays) {
      std::vector<int64_t>& indices = lists[next++];
      indices.resize(random_.Int(1, 9));
      for (int64_t& index : indices) index = random_.Int(0, array.axis.length - 1);
      problem.items.push_back({array.axis, array.offset, indices});
      for (int64_t outer = 0; outer < array.axis.outer; ++outer) {
        for (const int64_t index : indices) {
          const float* slice = &input[array.offset + array.At(outer, index, 0)];
          expected.insert(expected.end(), slice, slice + array.axis.inner);
        }
      }
    }
    const auto run = [&](const Memory& memory) {
      problem.output = memory;
      return problem.Run(*stream_);
    };
    ASSERT_EQ(Output(std::ssize(expected), run), expected);
  }
}

TEST_P(AxisTest, SummariesHaveTheBitsOfTheHost) {
  for (int i = 0; i < 40; ++i) {
    SCOPED_TRACE(i);
    const RandomArrays random(random_, 100);
    const std::vector<float> input = RandomNumbers(random.elements, 100);
    std::vector<Summary> summaries;
    std::vector<float> expected;
    for (const auto& array : random.arrays) {
      const int64_t first = random_.Int(0, array.axis.length - 1);
      const int64_t count = random_.Int(1, array.axis.length - first);
      const bool takes_mean = stream_->device().info().has_doubles && random_.Coin();
      summaries.push_back({array.offset, array.axis, {first, count}, takes_mean});
      for (int64_t line = 0; line < array.axis.outer * array.axis.inner; ++line) {
        double sum = 0, most = -kernels::kInfinity;
        for (int64_t step = first; step < first + count; ++step) {
          const double x = input[array.offset +
                                 array.At(line / array.axis.inner, step, line % array.axis.inner)];
          sum += x;
          most = std::max(most, x);
        }
        expected.push_back(
            static_cast<float>(takes_mean ? sum / static_cast<double>(count) : most));
      }
    }
    std::vector<float> output(expected.size());
    ASSERT_EQ(DownloadSummaries(*stream_, storage(), Put(input), summaries, output.data()),
              absl::OkStatus());
    ASSERT_EQ(output, expected);
  }
}

}  // namespace
}  // namespace ragtime::opencl
