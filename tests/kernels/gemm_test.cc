#include "kernels/f32/gemm.h"

#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

struct Problem {
  Problem(Random& random, int64_t rows, int64_t depth, int64_t columns)
      : rows(rows),
        depth(depth),
        columns(columns),
        transposed(random.Coin()),
        input(random.Floats(std::max<int64_t>(rows * depth, 1))),  // No tensor's data is null.
        weights(random.Floats(depth * columns)),
        bias(random.Floats(random.Coin() ? columns : 0)),
        residual(random.Floats(random.Coin() ? rows * columns : 0)),
        slopes(random.Floats(columns)) {
    if (random.Coin()) activation = GentleActivation(random, slopes);
  }

  Matrix<const float> WeightMatrix() const {
    if (transposed) return Matrix<const float>{weights.data(), columns, depth}.Transposed();
    return {weights.data(), depth, columns};
  }

  // Runs rows [first, first + count) by themselves, `range` tiles at a time.
  Guarded<float> Run(Isa isa, int64_t first, int64_t count, int64_t range) const {
    Guarded<float> packed(PackedSize(isa, depth, columns));
    Guarded<float> output(count * columns, NAN);
    const Gemm product = {
        .input = input.data() + first * depth,
        .rows = count,
        .weights = Pack(isa, WeightMatrix(), bias.empty() ? nullptr : bias.data(), packed.data()),
        .residual = residual.empty() ? nullptr : residual.data() + first * columns,
        .activation = activation,
        .output = output.data()};
    for (int64_t tile = 0; tile < product.tiles(); tile += range) {
      product.Run(tile, std::min(tile + range, product.tiles()));
    }
    return output;
  }

  void Check(Isa isa) const {
    const Guarded<float> output = Run(isa, 0, rows, 1000);
    const Matrix<const float> matrix = WeightMatrix();
    for (int64_t i = 0; i < rows * columns; ++i) {
      double sum = (bias.empty() ? 0.0 : bias[i % columns]) + (residual.empty() ? 0 : residual[i]);
      double magnitude = 2;
      for (int64_t k = 0; k < depth; ++k) {
        const double term = double{input[i / columns * depth + k]} * matrix(k, i % columns);
        sum += term;
        magnitude += std::abs(term);
      }
      ASSERT_NEAR(output[i], Reference(activation, sum, i % columns), 4 * kEpsilon * magnitude)
          << rows << " x " << depth << " x " << columns << ", element " << i;
    }
  }

  int64_t rows, depth, columns;
  bool transposed;
  Guarded<float> input, weights, bias, residual, slopes;
  Activation activation;
};

ON_EACH_ISA(GemmTest);

TEST_P(GemmTest, MatchesReference) {
  for (int i = 0; i < 150; ++i) {
    Problem(random_, random_.Int(0, 20), random_.Int(0, 40), random_.Int(0, 140)).Check(isa());
  }
}

TEST_P(GemmTest, MatchesReferenceOverSeveralBlocksOfRows) {
  Problem(random_, 361, 7, 70).Check(isa());
  Problem(random_, 239, 420, 5).Check(isa());
  Problem(random_, 53, 2500, 19).Check(isa());
}

TEST_P(GemmTest, RowHasTheSameBitsAtEveryPosition) {
  for (int rows = 1; rows <= 40; ++rows) {
    const Problem problem(random_, rows == 40 ? 130 : rows, random_.Int(1, 50),
                          random_.Int(1, 200));
    const Guarded<float> together = problem.Run(isa(), 0, problem.rows, random_.Int(1, 5));
    for (int64_t row = 0; row < problem.rows; ++row) {
      ASSERT_TRUE(SameBits(problem.Run(isa(), row, 1, 1000).data(),
                           &together[row * problem.columns], problem.columns))
          << "row " << row << " of " << problem.rows;
    }
  }
}

TEST_P(GemmTest, RowHasTheSameBitsWhenThePanelsAreSliced) {
  for (int round = 0; round < 8; ++round) {
    const Problem problem(random_, random_.Int(7, 30), random_.Int(500, 9000), random_.Int(1, 140));
    const Guarded<float> together = problem.Run(isa(), 0, problem.rows, random_.Int(1, 5));
    for (const int64_t row : {int64_t{0}, problem.rows / 2, problem.rows - 1}) {
      ASSERT_TRUE(SameBits(problem.Run(isa(), row, 1, 1000).data(),
                           &together[row * problem.columns], problem.columns))
          << "round " << round;
    }
  }
}

TEST_P(GemmTest, PickedRowsAreThoseOfTheWeights) {
  for (int round = 0; round < 60; ++round) {
    const int64_t depth = random_.Int(1, 40), columns = random_.Int(1, 140);
    const Problem problem(random_, 1, depth, columns);
    const Guarded<float> bias = random_.Floats(columns), other_bias = random_.Floats(columns);
    std::vector<int32_t> rows(random_.Int(1, 50));
    for (int32_t& row : rows) row = static_cast<int32_t>(random_.Int(0, depth - 1));
    Guarded<float> all(PackedSize(isa(), depth, columns)), found(columns);
    Guarded<float> few(PackedSize(isa(), std::ssize(rows), columns));
    const PackedWeights weights = Pack(isa(), problem.WeightMatrix(), bias.data(), all.data());
    const PackedWeights picked =
        PickRows(weights, rows.data(), std::ssize(rows), other_bias.data(), few.data());

    UnpackBiases(weights, found.data());
    ASSERT_TRUE(SameBits(found.data(), bias.data(), columns));
    UnpackBiases(picked, found.data());
    ASSERT_TRUE(SameBits(found.data(), other_bias.data(), columns));
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      UnpackRow(picked, i, found.data());
      for (int64_t j = 0; j < columns; ++j) ASSERT_EQ(found[j], problem.WeightMatrix()(rows[i], j));
    }
  }
}

#if defined(__x86_64__)
TEST_P(GemmTest, SubnormalWeightIsZeroOnlyInsideTheKernel) {
  const volatile float subnormal = 0x1p-130F, large = 0x1p100F;
  const float weight = subnormal, input = large;
  Guarded<float> storage(PackedSize(isa(), 1, 1)), output(1, 7);
  const Gemm gemm = {.input = &input,
                     .rows = 1,
                     .weights = Pack(isa(), {&weight, 1, 1}, nullptr, storage.data()),
                     .output = output.data()};
  gemm.Run(0, gemm.tiles());
  EXPECT_EQ(output[0], 0);
  EXPECT_EQ(subnormal * large, 0x1p-30F);
}
#endif

}  // namespace
}  // namespace ragtime::kernels
