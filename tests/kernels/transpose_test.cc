#include "kernels/f32/transpose.h"

#include <gtest/gtest.h>

#include "tests/random.h"

namespace ragtime::kernels {
namespace {

template <typename T>
int64_t Extent(const Matrix<T>& matrix) {
  if (matrix.rows == 0 || matrix.columns == 0) return 1;
  return (matrix.rows - 1) * matrix.row_stride + (matrix.columns - 1) * matrix.column_stride + 1;
}

TEST(TransposeTest, MatchesReferenceAndWritesNothingElse) {
  Random random(0);
  for (int round = 0; round < 300; ++round) {
    const int64_t rows = random.Int(0, 13);
    const int64_t columns = random.Int(0, 13);
    const bool dense = random.Coin();
    Matrix<const float> from = {nullptr, rows, columns, random.Int(0, 30), random.Int(1, 2)};
    Matrix<float> to = {nullptr, columns, rows, dense ? rows : random.Int(26, 30),
                        dense ? 1 : random.Int(1, 2)};
    const Guarded<float> input = random.Floats(Extent(from));
    Guarded<float> actual = random.Floats(Extent(to)), expected = actual;
    from.data = input.data();
    to.data = actual.data();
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
    Guarded<uint8_t> planes(3 * pixels), expected(3 * pixels), actual = expected;
    for (int64_t i = 0; i < 3 * pixels; ++i)
      expected[i % pixels * 3 + i / pixels] = planes[i] = random.Int(0, 255);
    InterleaveColours(planes.data(), pixels, actual.data());
    ASSERT_EQ(actual, expected);
  }
}

}  // namespace
}  // namespace ragtime::kernels
