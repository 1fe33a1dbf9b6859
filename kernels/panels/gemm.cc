#include "kernels/panels/gemm.h"

#include <algorithm>
#include <vector>

#include "kernels/subnormals.h"

namespace ragtime::kernels {
namespace {

constexpr int64_t kMostBlockRows = 192;
constexpr int64_t kWholeTiles = 24;  // Most tiles' heights divide this.

// A tile that reads a panel only once prefetches this far ahead of itself. Any other prefetches the
// next panel.
constexpr int64_t kStreamLead = 4 << 10;

constexpr float kNoBias[kPanelColumns] = {};

int64_t RowBytes(const PanelGemm& gemm) {
  return gemm.block_tile != nullptr ? gemm.quantized_row_bytes()
                                    : 4 * (gemm.layout.depth + gemm.input_gap);
}

// A block of rows stays in L2 while it is multiplied by every panel.
int64_t BlockRows(const PanelGemm& gemm) {
  if (gemm.rows <= kWholeTiles) return kWholeTiles;
  static const int64_t block_bytes = L2CacheBytes() / 2;
  const int64_t most = std::clamp(block_bytes / RowBytes(gemm) / kWholeTiles * kWholeTiles,
                                  kWholeTiles, kMostBlockRows);
  return RoundUp(CeilDiv(gemm.rows, CeilDiv(gemm.rows, most)), 8);
}

void Multiply(const PanelGemm& gemm, const PanelProduct& product, float* scratch) {
  if (gemm.block_tile != nullptr) return gemm.block_tile->multiply(*gemm.layout.blocks, product);
  const FloatTile& tile = FloatTileFor(gemm.isa);
  if (!gemm.layout.blocks) return tile.multiply(gemm.layout.floats, product);
  tile.dequantize(*gemm.layout.blocks, product.panel, gemm.layout.padded_depth(), scratch);
  PanelProduct widened = product;
  widened.panel = widened.ahead = reinterpret_cast<const std::byte*>(scratch);
  tile.multiply(gemm.layout.floats, widened);
}

// The last panel may have fewer columns than a tile writes.
void MultiplyThroughCopies(const PanelGemm& gemm, const PanelProduct& product, int64_t columns,
                           float* scratch) {
  float bias[kPanelColumns] = {};
  std::copy_n(product.start, columns, bias);
  float sums[kMostBlockRows * kPanelColumns];
  PanelProduct whole = product;
  whole.start = bias;
  whole.residual = nullptr;
  whole.output = sums;
  whole.output_stride = kPanelColumns;
  Multiply(gemm, whole, scratch);
  for (int64_t row = 0; row < product.row_count; ++row) {
    for (int64_t j = 0, place = row * product.output_stride; j < columns; ++j, ++place) {
      const float sum = sums[row * kPanelColumns + j];
      product.output[place] = product.residual != nullptr ? sum + product.residual[place] : sum;
    }
  }
}

// Multiplies one block of rows by the panels [first, last).
void RunBlock(const PanelGemm& gemm, int64_t row, int64_t rows, int64_t first, int64_t last,
              float* scratch) {
  const PanelWeights& layout = gemm.layout;
  const bool is_quantized = gemm.block_tile != nullptr;
  const auto* input =
      is_quantized ? gemm.quantized_rows : reinterpret_cast<const std::byte*>(gemm.input);
  const int64_t row_bytes = RowBytes(gemm), panel_bytes = layout.panel_bytes();
  const int64_t stride = layout.columns + gemm.output_gap;
  const bool streams =
      rows <= (is_quantized ? gemm.block_tile->height : FloatTileFor(gemm.isa).height);
  // The activation follows a few panels behind, while their outputs are still in L1.
  const int64_t panels_per_activation = std::max<int64_t>(kMostBlockRows / rows, 2);
  int64_t activated = first * kPanelColumns;
  const bool takes_two = !layout.blocks && rows <= FloatTileFor(gemm.isa).two_panel_height;
  const int64_t whole = std::min(last, layout.columns / kPanelColumns);
  for (int64_t panel = first, count; panel < last; panel += count) {
    count = takes_two && panel + 2 <= whole ? 2 : 1;
    const int64_t column = panel * kPanelColumns, place = row * stride + column;
    const std::byte* weights = gemm.panels + panel * panel_bytes;
    const PanelProduct product = {
        .rows = input + row * row_bytes,
        .row_bytes = row_bytes,
        .row_count = rows,
        .panel = weights,
        .depth = is_quantized ? layout.padded_depth() : layout.depth,
        .start = gemm.bias != nullptr ? gemm.bias + column : kNoBias,
        .start_stride = 0,
        .residual = gemm.residual != nullptr ? gemm.residual + place : nullptr,
        .output = gemm.output + place,
        .output_stride = stride,
        .ahead = weights + (streams ? kStreamLead : panel_bytes),
        .has_two_panels = count == 2};
    const int64_t end = std::min(column + count * kPanelColumns, layout.columns);
    if (panel < whole) {
      Multiply(gemm, product, scratch);
    } else {
      MultiplyThroughCopies(gemm, product, end - column, scratch);
    }
    const bool is_due =
        panel + count == last || end - activated >= panels_per_activation * kPanelColumns;
    if (!is_due || gemm.activation.changes_nothing()) continue;
    Activate(gemm.isa, gemm.activation.From(activated),
             {gemm.output + row * stride + activated, rows, end - activated, stride});
    activated = end;
  }
}

}  // namespace

int64_t PanelGemm::quantized_row_bytes() const {
  if (block_tile == nullptr) return 0;
  const int64_t size = layout.blocks->size;
  return CeilDiv(layout.depth, size) * (size + int64_t{sizeof(BlockEnd)});
}

void PanelGemm::Quantize(int64_t begin, int64_t end, const float* values) const {
  const FlushSubnormals flush;
  const int64_t depth = layout.padded_depth(), row_bytes = quantized_row_bytes();
  std::vector<float> padded(depth > layout.depth ? depth : 0);
  for (int64_t row = begin; row < end; ++row, values += layout.depth) {
    if (!padded.empty()) std::copy_n(values, layout.depth, padded.begin());
    block_tile->quantize(*layout.blocks, padded.empty() ? values : padded.data(), depth,
                         quantized_rows + row * row_bytes);
  }
}

int64_t PanelGemm::scratch_floats() const {
  return layout.blocks && block_tile == nullptr ? layout.padded_depth() * kPanelColumns : 0;
}

int64_t PanelGemm::tasks() const { return CeilDiv(rows, BlockRows(*this)) * layout.panels(); }

void PanelGemm::Run(int64_t begin, int64_t end, float* scratch) const {
  const FlushSubnormals flush;
  const int64_t block_rows = BlockRows(*this), count = layout.panels();
  for (int64_t task = begin; task < end;) {
    const int64_t row = task / count * block_rows, first = task % count;
    const int64_t last = std::min(count, first + end - task);
    RunBlock(*this, row, std::min(block_rows, rows - row), first, last, scratch);
    task += last - first;
  }
}

}  // namespace ragtime::kernels
