#include "kernels/product.h"

#include <algorithm>

#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

// A block of input rows stays in L2 while all the panels stream past it.
constexpr int64_t kBlockBytes = 192 << 10;
constexpr int64_t kMinBlockRows = 4 * kTileRows;
constexpr int64_t kMaxBlockRows = 20 * kTileRows;

int64_t PanelCount(const PackedWeights& weights) {
  return CeilDiv(weights.columns, TilingFor(weights.isa).panel);
}

const float* PanelData(const PackedWeights& weights, int64_t panel) {
  return weights.data + panel * (weights.depth + 1) * TilingFor(weights.isa).panel;
}

// Rows in each block but the last. Blocks are about equal, and whole tiles high.
int64_t BlockRows(const Product& product) {
  const int64_t row_bytes = std::max<int64_t>(product.weights.depth, 1) * int64_t{sizeof(float)};
  const int64_t most = std::clamp(kBlockBytes / row_bytes, kMinBlockRows, kMaxBlockRows);
  const int64_t rows = std::max<int64_t>(product.rows, 1);
  return RoundUp(CeilDiv(rows, CeilDiv(rows, most)), kTileRows);
}

// Multiplies a block of rows by one panel, into a whole panel's width of `output`, and prefetches
// the `next` panel meanwhile. `residual`, unless null, has the strides of `output`.
void MultiplyPanel(const PackedWeights& weights, const float* input, int64_t panel, int64_t next,
                   const float* residual, Matrix<float> output) {
  const Tiling tiling = TilingFor(weights.isa);
  const int width = tiling.panel;
  const int64_t depth = weights.depth;
  const int64_t stride = output.row_stride;

  // A low tile cannot hide the latency of its sums, so 13 rows run as 5 + 4 + 4, not 6 + 6 + 1.
  const int64_t tiles = CeilDiv(output.rows, kTileRows);
  const int64_t low = output.rows / tiles;
  const int64_t tall_tiles = output.rows % tiles;
  const auto pace = static_cast<int32_t>(std::min<int64_t>(
      CeilDiv(width * tiling.round, tiling.prefetches() * tiles), kCacheLineFloats));

  const auto run = [&](int64_t first_tile, int64_t row, int64_t count, int64_t height) {
    if (count == 0) return;
    const Axis axes[] = {{width}, {height, stride}, {count, height * stride}};
    const float* ahead = PanelData(weights, next) + depth * width * first_tile / tiles;
    TableFor(weights.isa)
        .product(View(input + row * depth, {{depth}, {height, depth}, {count, height * depth}}),
                 View(PanelData(weights, panel), {{width}, {depth + 1, width}}),
                 residual != nullptr,
                 View((residual != nullptr ? residual : output.data) + row * stride, axes), ahead,
                 pace, View(&output(row, 0), axes));
  };
  run(0, 0, tall_tiles, low + 1);
  run(tall_tiles, tall_tiles * (low + 1), tiles - tall_tiles, low);
}

void Activate(const Product& product, Matrix<float> block) {
  if (!product.activation) return;
  const Axis axes[] = {{block.columns}, {block.rows, block.row_stride}};
  TableFor(product.weights.isa)
      .unary(static_cast<int>(*product.activation), View(block.data, axes), View(block.data, axes));
}

void RunTile(const Product& product, int64_t row, int64_t rows, int64_t panel, int64_t next) {
  const PackedWeights& weights = product.weights;
  const int width = TilingFor(weights.isa).panel;
  const int64_t offset = row * weights.columns + panel * width;
  const float* input = product.input + row * weights.depth;
  const float* residual = product.residual != nullptr ? product.residual + offset : nullptr;
  const Matrix<float> output = {product.output + offset, rows,
                                std::min<int64_t>(width, weights.columns - panel * width),
                                weights.columns};
  if (output.columns == width) {
    MultiplyPanel(weights, input, panel, next, residual, output);
    Activate(product, output);
    return;
  }

  // The last, partial panel runs the same code, by way of whole-width copies.
  float sums[kMaxBlockRows * kMaxPanel];
  float addends[kMaxBlockRows * kMaxPanel];
  const Matrix<float> whole = {sums, rows, width};
  if (residual != nullptr) {
    std::fill_n(addends, rows * width, 0.0F);
    for (int64_t i = 0; i < rows; ++i) {
      std::copy_n(residual + i * weights.columns, output.columns, addends + i * width);
    }
  }
  MultiplyPanel(weights, input, panel, next, residual != nullptr ? addends : nullptr, whole);
  Activate(product, whole);
  for (int64_t i = 0; i < rows; ++i) std::copy_n(&whole(i, 0), output.columns, &output(i, 0));
}

}  // namespace

int64_t PackedSize(Isa isa, int64_t depth, int64_t columns) {
  return (depth + 1) * RoundUp(columns, TilingFor(isa).panel);
}

PackedWeights Pack(Isa isa, Matrix<const float> weights, const float* bias, float* storage) {
  const int width = TilingFor(isa).panel;
  float* to = storage;
  for (int64_t first = 0; first < weights.columns; first += width) {
    const int64_t count = std::min<int64_t>(width, weights.columns - first);
    for (int j = 0; j < width; ++j) *to++ = bias != nullptr && j < count ? bias[first + j] : 0;
    for (int64_t k = 0; k < weights.rows; ++k) {
      if (weights.column_stride == 1) {
        to = std::copy_n(&weights(k, first), count, to);
      } else {
        for (int64_t j = 0; j < count; ++j) *to++ = weights(k, first + j);
      }
      to = std::fill_n(to, width - count, 0.0F);
    }
  }
  return {isa, weights.rows, weights.columns, storage};
}

int64_t Product::tiles() const { return CeilDiv(rows, BlockRows(*this)) * PanelCount(weights); }

void Product::Run(int64_t begin, int64_t end) const {
  const int64_t block_rows = BlockRows(*this);
  const int64_t panels = PanelCount(weights);
  for (int64_t tile = begin; tile < end; ++tile) {
    const int64_t row = tile / panels * block_rows;
    const int64_t next = std::min(tile + 1, end - 1);
    RunTile(*this, row, std::min(block_rows, rows - row), tile % panels, next % panels);
  }
}

}  // namespace ragtime::kernels
