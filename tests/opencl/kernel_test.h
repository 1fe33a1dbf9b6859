// Runs a suite on the default OpenCL device, in floats and in halves.

#ifndef RAGTIME_TESTS_OPENCL_KERNEL_TEST_H_
#define RAGTIME_TESTS_OPENCL_KERNEL_TEST_H_

#include <gtest/gtest.h>

#include <vector>

#include "kernels/opencl/array.h"
#include "kernels/tiling.h"
#include "tests/kernels/kernel_test.h"
#include "tests/status.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define IN_EACH_STORAGE(Suite)                                                           \
  using Suite = DeviceTest;                                                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Storage::kFloats, Storage::kHalves), \
                           [](const auto& test) { return test.index == 0 ? "floats" : "halves"; })
// NOLINTEND(bugprone-macro-parentheses)

namespace ragtime::opencl {

class DeviceTest : public testing::TestWithParam<Storage> {
 protected:
  static Storage storage() { return GetParam(); }

  // The nearest number that can be stored.
  static float Rounded(double x) {
    if (storage() == Storage::kFloats || !std::isfinite(x)) return static_cast<float>(x);
    const double step = std::ldexp(1, std::max(x == 0 ? 0 : std::ilogb(x), -14) - 10);
    const double nearest = std::nearbyint(x / step) * step;
    return static_cast<float>(std::abs(nearest) > 65504 ? x * kernels::kInfinity : nearest);
  }

  // What storing a number near `x` may cost, twice over.
  static double RoundingError(double x) {
    return std::max(std::abs(x), 1e-4) *
           (storage() == Storage::kHalves ? 0x1p-10 : kernels::kEpsilon);
  }

  std::vector<float> RandomNumbers(int64_t count, float bound = 1) {
    const Guarded<float> drawn = random_.Floats(count, bound);
    std::vector<float> numbers(drawn.begin(), drawn.end());
    for (float& number : numbers) number = Rounded(number);
    return numbers;
  }

  // Makes zeros of the numbers that would be stored as subnormal ones, as image memory does.
  static std::vector<float> Flushed(std::vector<float> numbers) {
    const float least = storage() == Storage::kHalves ? 0x1p-14F : 0x1p-126F;
    for (float& x : numbers) x = std::abs(x) < least ? std::copysign(0.0F, x) : x;
    return numbers;
  }

  Memory Put(const std::vector<float>& numbers, Storage stored_as = storage()) {
    Memory memory = Must(stream_->Allocate(std::ssize(numbers) * ElementBytes(stored_as)));
    EXPECT_EQ(Upload(*stream_, stored_as, {{numbers.data(), std::ssize(numbers)}}, memory),
              absl::OkStatus());
    return memory;
  }

  // Returns the numbers in an image, filled up to whole texels, or else in a buffer.
  Memory PutIn(bool image, std::vector<float> numbers) {
    if (!image) return Put(numbers);
    numbers.resize(kernels::RoundUp(std::ssize(numbers), kQuad));
    const int64_t count = std::ssize(numbers);
    Memory memory = Must(stream_->Allocate(count * ElementBytes(storage()), storage()));
    EXPECT_TRUE(IsImage(memory));
    EXPECT_EQ(Reformat(*stream_, storage(), Put(numbers), {{0, count}}, memory), absl::OkStatus());
    return memory;
  }

  // Has `launch` fill an output of `count` numbers, and checks that it writes no further.
  template <typename Launch>
  std::vector<float> Output(int64_t count, const Launch& launch, bool in_image = false) {
    constexpr int64_t kGuards = 600;
    std::vector<float> numbers(count + kGuards, 77);
    Memory memory = PutIn(in_image, numbers);
    const int64_t before = stream_->launches();
    EXPECT_EQ(launch(memory), absl::OkStatus());
    EXPECT_LE(stream_->launches(), before + 1);
    if (in_image) {
      const Memory image = std::exchange(memory, Put(numbers));
      EXPECT_EQ(Reformat(*stream_, storage(), image, {{0, std::ssize(numbers)}}, memory),
                absl::OkStatus());
    }
    EXPECT_EQ(Download(*stream_, storage(), memory, {{0, std::ssize(numbers)}}, numbers.data()),
              absl::OkStatus());
    EXPECT_EQ(std::count(numbers.begin() + count, numbers.end(), 77), kGuards);
    numbers.resize(count);
    return numbers;
  }

  const std::shared_ptr<Stream> stream_ = Must(Must(Catalog().Open(std::nullopt))->BorrowStream());
  Random random_{1};
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_TESTS_OPENCL_KERNEL_TEST_H_
