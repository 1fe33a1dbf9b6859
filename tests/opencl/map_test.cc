#include "kernels/opencl/map.h"

#include "tests/opencl/kernel_test.h"

namespace ragtime::opencl {
namespace {

IN_EACH_STORAGE(MapTest);

TEST_P(MapTest, UploadRoundsToNearestEven) {
  std::vector<float> numbers = {0,        65519.9F, 65520,        -1e30F,
                                0x1p-25F, 0x3p-25F, 1 + 0x1p-11F, 1 + 0x3p-11F};
  for (const float bound : {1e-6F, 1.0F, 7e4F})
    std::ranges::copy(random_.Floats(999, bound), std::back_inserter(numbers));
  std::vector<float> back(numbers.size() - 1);
  ASSERT_EQ(
      Download(*stream_, storage(), Put(numbers), {{1, 2}, {3, std::ssize(back) - 2}}, back.data()),
      absl::OkStatus());
  for (size_t i = 0; i < back.size(); ++i)
    ASSERT_EQ(back[i], Rounded(numbers[i + 1])) << numbers[i + 1];
}

TEST_P(MapTest, CopiesThatAreLargerThanTheStagingBufferArriveWhole) {
  std::vector<float> numbers(9'000'000);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(i % 2039);
  std::vector<float> back(numbers.size());
  ASSERT_EQ(Download(*stream_, storage(), Put(numbers), {{0, std::ssize(back)}}, back.data()),
            absl::OkStatus());
  EXPECT_TRUE(back == numbers);
}

// The tables first fill the stream's buffer several times over, and then outgrow it.
TEST_P(MapTest, EachLaunchGetsItsOwnTable) {
  const std::vector<float> numbers = RandomNumbers(100);
  const Memory a = Put(numbers);
  for (const int count : {2000, 2001, 2002, 2000, 2003, 2001, 2004, 2005, 2000, 20'000, 2000}) {
    Map map = {storage(), a};
    std::vector<float> expected;
    for (int i = 0; i < count; ++i) {
      map.items.push_back({(i + count) % 100, 0, {}});
      expected.push_back(numbers[(i + count) % 100]);
    }
    const auto run = [&](const Memory& memory) {
      map.output = memory;
      return map.Run(*stream_);
    };
    ASSERT_TRUE(Output(count, run) == expected) << count;
  }
}

TEST_P(MapTest, ActivationMatchesReference) {
  constexpr int64_t kColumns = 7;
  const std::vector<float> slopes = RandomNumbers(kColumns);
  std::vector<float> input = {NAN, kernels::kInfinity, -kernels::kInfinity, 0, 200, -200};
  for (const float bound : {1e-3F, 1.0F, 10.0F})
    std::ranges::copy(RandomNumbers(300, bound), std::back_inserter(input));
  const Memory a = Put(input), slopes_there = Put(slopes);
  for (int function = 0; function < kernels::kUnaryFunctions; ++function) {
    const kernels::Activation activation = kernels::RandomActivation(random_, function, slopes);
    const std::vector<float> output = Output(std::ssize(input), [&](const Memory& memory) {
      return Map{.storage = storage(),
                 .a = a,
                 .activation = activation,
                 .slopes = slopes_there,
                 .columns = kColumns,
                 .items = {{0, 0, {{std::ssize(input), 1, 0}}}},
                 .output = memory}
          .Run(*stream_);
    });
    for (int64_t i = 0; i < std::ssize(input); ++i) {
      const double expected = Rounded(Reference(activation, input[i], i % kColumns));
      const double error =
          std::isfinite(expected)
              ? RoundingError(expected) + 8 * kernels::kEpsilon * std::max(std::abs(expected), 1.0)
              : 0;
      ASSERT_THAT(double{output[i]}, testing::NanSensitiveDoubleNear(expected, error))
          << "function " << function << " of " << input[i];
    }
  }
}

TEST_P(MapTest, ArithmeticFollowsEachItemsStrides) {
  const std::vector<float> a = RandomNumbers(400), b = RandomNumbers(400);
  for (int i = 0; i < 60; ++i) {
    Map map = {storage(), Put(a), Put(b), static_cast<kernels::BinaryFunction>(i % 4)};
    std::vector<float> expected;
    for (int64_t items = random_.Int(1, 40); items > 0; --items) {
      Map::Item& item = map.items.emplace_back(Map::Item{random_.Int(0, 99), random_.Int(0, 99)});
      int64_t count = 1;
      for (int64_t rank = random_.Int(0, 4); rank > 0; --rank) {
        count *=
            item.axes
                .emplace_back(Map::Axis{random_.Int(1, 5), random_.Int(0, 9), random_.Int(0, 9)})
                .size;
      }
      for (int64_t position = 0; position < count; ++position) {
        int64_t in_a = item.offset_of_a, in_b = item.offset_of_b;
        for (int64_t rest = position; const auto& [size, stride_of_a, stride_of_b] : item.axes) {
          in_a += rest % size * stride_of_a;
          in_b += rest % size * stride_of_b;
          rest /= size;
        }
        const float x = a[in_a], y = b[in_b];
        expected.push_back(Rounded(std::array{x + y, x - y, x * y, x / y}[i % 4]));
      }
    }
    const std::vector<float> output = Output(std::ssize(expected), [&](const Memory& memory) {
      map.output = memory;
      return map.Run(*stream_);
    });
    // OpenCL allows a quotient to be off by 2.5 units in the last place.
    for (size_t j = 0; j < output.size(); ++j)
      ASSERT_NEAR(output[j], expected[j], i % 4 == 3 ? 3 * RoundingError(expected[j]) : 0) << i;
  }
}

}  // namespace
}  // namespace ragtime::opencl
