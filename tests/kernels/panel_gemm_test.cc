#include <algorithm>
#include <cmath>

#include "kernels/f32/gemm.h"
#include "kernels/panels/any_floats.h"
#include "kernels/panels/gemm.h"
#include "tests/kernels/halves.h"
#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

ON_EACH_ISA(PanelGemmTest);

// A product with random sizes, input and epilogue. Its weights are still to be packed.
struct Problem {
  Problem(Random& random, PanelWeights format)
      : rows(random.Int(0, 7) == 0 ? random.Int(190, 210) : random.Int(1, 20)),
        layout{random.Int(1, 150), random.Int(1, 100), format.floats, format.blocks},
        input(random.Floats(rows * layout.depth)),
        bias(random.Floats(random.Coin() ? layout.columns : 0)),
        residual(random.Floats(random.Coin() ? rows * layout.columns : 0)),
        weights(random.Floats(layout.depth * layout.columns)),
        panels(layout.bytes()) {}

  // Multiplies `count` rows from `first` on, with the tasks cut in two at random.
  Guarded<float> Multiply(Isa isa, const BlockTile* tile, Random& random, int64_t first,
                          int64_t count) const {
    Guarded<float> output(count * layout.columns);
    PanelGemm gemm = {.isa = isa,
                      .block_tile = tile,
                      .input = &input[first * layout.depth],
                      .rows = count,
                      .layout = layout,
                      .panels = panels.data(),
                      .bias = bias.empty() ? nullptr : bias.data(),
                      .residual = residual.empty() ? nullptr : &residual[first * layout.columns],
                      .activation = activation,
                      .output = output.data()};
    Guarded<std::byte> quantized(count * gemm.quantized_row_bytes());
    gemm.quantized_rows = quantized.data();
    if (tile != nullptr) gemm.Quantize(0, count, gemm.input);
    Guarded<float> scratch(gemm.scratch_floats());
    const int64_t cut = random.Int(0, gemm.tasks());
    gemm.Run(cut, gemm.tasks(), scratch.data());
    gemm.Run(0, cut, scratch.data());
    return output;
  }

  void ExpectProductOf(const Guarded<float>& x, const Guarded<float>& output) const {
    for (int64_t place = 0; place < rows * layout.columns; ++place) {
      const int64_t i = place / layout.columns, j = place % layout.columns;
      double sum = (bias.empty() ? 0 : bias[j]) + (residual.empty() ? 0.0 : residual[place]);
      double size = 2;
      for (int64_t k = 0; k < layout.depth; ++k) {
        const double term = double{x[i * layout.depth + k]} * weights[k * layout.columns + j];
        sum += term;
        size += std::abs(term);
      }
      ASSERT_NEAR(output[place], sum, 8 * kEpsilon * size) << "row " << i << ", column " << j;
    }
  }

  void ExpectWeightsReadBack(Random& random) const {
    const int64_t row = random.Int(0, layout.depth - 1), column = random.Int(0, layout.columns - 1);
    Guarded<float> across(layout.columns), down(layout.depth);
    UnpackPanelRow(layout, panels.data(), row, across.data());
    UnpackPanelColumn(layout, panels.data(), column, down.data());
    for (int64_t j = 0; j < layout.columns; ++j)
      ASSERT_EQ(across[j], weights[row * layout.columns + j]);
    for (int64_t k = 0; k < layout.depth; ++k)
      ASSERT_EQ(down[k], weights[k * layout.columns + column]);
  }

  int64_t rows;
  PanelWeights layout;
  Guarded<float> input, bias, residual, weights;
  Guarded<std::byte> panels;
  Activation activation;
};

Problem WithRandomBlocks(Random& random, int64_t size, const float* codebook = nullptr) {
  BlockFormat format = {random.Coin() ? 4 : 8, size, random.Coin(), random.Coin()};
  if (codebook != nullptr) format = {4, size, random.Coin(), /*has_zero_points=*/false, codebook};
  Problem problem(random, {.blocks = format});
  const PanelWeights& layout = problem.layout;
  const int highest = (1 << format.bits) - 1;
  for (int64_t column = 0; column < layout.columns; ++column) {
    for (int64_t first = 0; first < layout.depth; first += size) {
      float scale = static_cast<float>(random.Int(-999, 999)) / 7000;
      if (format.has_bf16_scales) scale = static_cast<float>(NearestBfloat(scale));
      const auto zero =
          static_cast<int>(format.has_zero_points ? random.Int(0, highest) : highest / 2 + 1);
      const bool is_extreme = random.Int(0, 9) == 0;
      std::vector<uint8_t> values(size);
      for (int64_t k = 0; k < size; ++k) {
        values[k] = is_extreme ? highest : random.Int(0, highest);
        if (first + k < layout.depth)
          problem.weights[(first + k) * layout.columns + column] =
              (codebook != nullptr ? codebook[values[k]] : static_cast<float>(values[k] - zero)) *
              scale;
      }
      PackBlock(layout, first / size, column, values.data(), scale, zero, problem.panels.data());
    }
  }
  return problem;
}

Guarded<float> RoundedByBlocks(Guarded<float> x, int64_t depth, int64_t size) {
  for (float* row = x.data(); row < x.data() + x.size(); row += depth) {
    for (int64_t first = 0; first < depth; first += size) {
      const std::span block(row + first, std::min(size, depth - first));
      float largest = 0;
      for (const float value : block) largest = std::max(largest, std::abs(value));
      for (float& value : block) value = std::nearbyint(value * (127 / largest)) * (largest / 127);
    }
  }
  return x;
}

TEST_P(PanelGemmTest, HalvesGiveTheBitsOfFp32) {
  for (int trial = 0; trial < 60; ++trial) {
    const FloatFormat format = random_.Coin() ? FloatFormat::kBf16 : FloatFormat::kFp16;
    Problem problem(random_, {.floats = format});
    const auto [depth, columns, floats, blocks] = problem.layout;
    RoundToFit(format, problem.weights);
    ASSERT_TRUE(FitsExactly(format, problem.weights.data(), depth * columns));
    const int64_t cut = random_.Int(0, columns);
    PackHalves(problem.layout, {problem.weights.data(), depth, cut, columns}, 0, 0,
               problem.panels.data());
    PackHalves(problem.layout, {problem.weights.data() + cut, depth, columns - cut, columns}, 0,
               cut, problem.panels.data());
    problem.ExpectWeightsReadBack(random_);
    problem.ExpectProductOf(problem.input,
                            problem.Multiply(isa(), nullptr, random_, 0, problem.rows));

    const Guarded<float> slopes = random_.Floats(columns);
    problem.activation = GentleActivation(random_, slopes);
    Guarded<float> storage(PackedSize(isa(), depth, columns)), expected(problem.rows * columns);
    const Gemm gemm = {
        .input = problem.input.data(),
        .rows = problem.rows,
        .weights = Pack(isa(), {problem.weights.data(), depth, columns},
                        problem.bias.empty() ? nullptr : problem.bias.data(), storage.data()),
        .residual = problem.residual.empty() ? nullptr : problem.residual.data(),
        .activation = problem.activation,
        .output = expected.data()};
    gemm.Run(0, gemm.tiles());
    ASSERT_EQ(problem.Multiply(isa(), nullptr, random_, 0, problem.rows), expected);
  }
}

TEST_P(PanelGemmTest, EachFormatGivesTheSameBitsWithGapsBetweenRows) {
  for (int trial = 0; trial < 60; ++trial) {
    const FloatFormat narrow = random_.Coin() ? FloatFormat::kBf16 : FloatFormat::kFp16;
    const int64_t rows = random_.Int(1, random_.Coin() ? 3 : 30), depth = random_.Int(1, 60);
    const int64_t columns = random_.Int(1, 200), cut = random_.Int(1, depth);
    const int64_t input_gap = random_.Int(0, 9), output_gap = random_.Int(0, 9);
    const int64_t size = rows * (columns + output_gap) - output_gap;
    Guarded<float> weights = random_.Floats(depth * columns);
    RoundToFit(narrow, weights);
    const Guarded<float> input = random_.Floats(rows * (depth + input_gap) - input_gap);
    const Guarded<float> bias = random_.Floats(columns), slopes = random_.Floats(columns);
    const Guarded<float> residual = random_.Floats(random_.Coin() ? size : 0);
    const Activation activation = GentleActivation(random_, slopes);
    const auto multiply = [&](FloatFormat format) {
      const FloatLayout layout = {isa(), format, depth, columns};
      Guarded<float> storage(layout.size()), output(size, 7);
      layout.Pack({weights.data(), cut, columns}, 0, bias.data(), storage.data());
      layout.Pack({weights.data() + cut * columns, depth - cut, columns}, cut, bias.data(),
                  storage.data());
      const FloatGemm product = {format,
                                 {input.data(),
                                  rows,
                                  {isa(), depth, columns, storage.data()},
                                  residual.empty() ? nullptr : residual.data(),
                                  activation,
                                  output.data(),
                                  input_gap,
                                  output_gap}};
      const int64_t middle = random_.Int(0, product.tiles());
      product.Run(middle, product.tiles());
      product.Run(0, middle);
      return output;
    };
    ASSERT_EQ(multiply(narrow), multiply(FloatFormat::kFp32)) << trial;
  }
}

TEST_P(PanelGemmTest, OnlyFiniteValuesWithFewBitsFit) {
  const auto fits = [](FloatFormat format, float value) { return FitsExactly(format, &value, 1); };
  for (const float value : {0.1F, kInfinity, NAN, 1 + 0x1p-11F}) {
    EXPECT_FALSE(fits(FloatFormat::kBf16, value)) << value;
    EXPECT_FALSE(fits(FloatFormat::kFp16, value)) << value;
  }
  for (const float value : {0x1p16F, 0x1p-25F}) {
    EXPECT_TRUE(fits(FloatFormat::kBf16, value)) << value;
    EXPECT_FALSE(fits(FloatFormat::kFp16, value)) << value;
  }
}

TEST_P(PanelGemmTest, BlocksMatchTheReferenceWithFloatRows) {
  for (int trial = 0; trial < 40; ++trial) {
    const Guarded<float> codebook = random_.Floats(16);
    const Problem problem = WithRandomBlocks(random_, 16 << random_.Int(0, 3),
                                             trial % 4 == 0 ? codebook.data() : nullptr);
    problem.ExpectWeightsReadBack(random_);
    problem.ExpectProductOf(problem.input,
                            problem.Multiply(isa(), nullptr, random_, 0, problem.rows));
  }
}

TEST_P(PanelGemmTest, QuantizedRowsMatchTheReferenceAndKeepTheirBitsOnAnyTile) {
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t size = kBlockStep << random_.Int(0, 2);
    Problem problem = WithRandomBlocks(random_, size);
    const auto [depth, columns, floats, blocks] = problem.layout;
    std::fill_n(problem.input.begin(), depth, random_.Coin() ? 1 : -1);  // The largest sums.
    const Guarded<float> all =
        problem.Multiply(isa(), BlockTiles(isa())[0], random_, 0, problem.rows);
    problem.ExpectProductOf(RoundedByBlocks(problem.input, depth, size), all);
    for (const BlockTile* tile : BlockTiles(isa())) {
      const int64_t first = random_.Int(0, problem.rows - 1);
      const Guarded<float> part =
          problem.Multiply(isa(), tile, random_, first, random_.Int(1, problem.rows - first));
      ASSERT_TRUE(SameBits(part.data(), &all[first * columns], std::ssize(part))) << tile->name;
    }
  }
}

TEST_P(PanelGemmTest, ARowThatIsNotFiniteGivesNans) {
  Problem problem = WithRandomBlocks(random_, kBlockStep);
  for (const float value : {kInfinity, NAN}) {
    problem.input[0] = value;
    for (const float sum : problem.Multiply(isa(), BlockTiles(isa()).back(), random_, 0, 1))
      ASSERT_TRUE(std::isnan(sum));
  }
}

TEST_P(PanelGemmTest, QuantizedWeightsAreWithinHalfAStep) {
  for (int trial = 0; trial < 20; ++trial) {
    Problem problem(random_, {.blocks = BlockFormat{8, 64, true, false}});
    const auto [depth, columns, floats, blocks] = problem.layout;
    QuantizeBlocks(problem.layout, {problem.weights.data(), depth, columns}, 0, 0,
                   problem.panels.data());
    Guarded<float> row(columns);
    for (int64_t k = 0; k < depth; ++k) {
      UnpackPanelRow(problem.layout, problem.panels.data(), k, row.data());
      for (int64_t j = 0; j < columns; ++j)
        ASSERT_NEAR(row[j], problem.weights[k * columns + j], 0.505 / 127);
    }
  }
}

}  // namespace
}  // namespace ragtime::kernels
