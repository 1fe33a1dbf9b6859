#include "kernels/transpose.h"

#include <gtest/gtest.h>

#include "tests/random.h"

namespace ragtime::kernels {
namespace {

TEST(TransposeTest, MatchesReferenceAndWritesNothingElse) {
  Random random(0);
  for (int round = 0; round < 300; ++round) {
    const int64_t rows = random.Int(0, 13);
    const int64_t columns = random.Int(0, 13);
    const std::vector<float> input = random.Floats(1000);
    const Matrix<const float> from = {input.data(), rows, columns, random.Int(0, 30),
                                      random.Int(1, 2)};
    std::vector<float> actual = random.Floats(1000);
    std::vector<float> expected = actual;
    const bool dense = random.Coin();
    const Matrix<float> to = {actual.data(), columns, rows, dense ? rows : random.Int(26, 30),
                              dense ? 1 : random.Int(1, 2)};
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) expected[&to(j, i) - actual.data()] = from(i, j);
    }
    CopyTransposed(from, to);
    ASSERT_EQ(actual, expected) << "round " << round;
  }
}

TEST(TransposeTest, InterleavesColours) {
  Random random(0);
  for (const int64_t pixels : {0, 1, 63, 64, 65, 128, 200}) {
    std::vector<uint8_t> planes(3 * pixels), expected(3 * pixels + 1, 7), actual = expected;
    for (int64_t i = 0; i < 3 * pixels; ++i)
      expected[i % pixels * 3 + i / pixels] = planes[i] = random.Int(0, 255);
    InterleaveColours(planes.data(), pixels, actual.data());
    ASSERT_EQ(actual, expected);
  }
}

}  // namespace
}  // namespace ragtime::kernels
