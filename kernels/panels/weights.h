// Packs weights into the panels that tiles.h describes, and reads them back. In all these
// functions, the panels start as zeros, and a column has the weights of one output.

#ifndef RAGTIME_KERNELS_PANELS_WEIGHTS_H_
#define RAGTIME_KERNELS_PANELS_WEIGHTS_H_

#include <optional>

#include "kernels/matrix.h"
#include "kernels/panels/tiles.h"
#include "kernels/tiling.h"

namespace ragtime::kernels {

// Returns where a column lies in its line of 16-bit values, in bytes.
constexpr int64_t PlaceInLine(FloatFormat format, int64_t column) {
  constexpr int kHalf = kPanelColumns / 2;
  column %= kPanelColumns;
  return 2 * (format == FloatFormat::kBf16 ? column % kHalf * 2 + column / kHalf : column);
}

// The layout of a matrix of `depth` rows and `columns` columns.
struct PanelWeights {
  // Blocks are filled up with weights of zero.
  int64_t padded_depth() const { return blocks ? RoundUp(depth, blocks->size) : depth; }
  int64_t panel_bytes() const;
  int64_t panels() const { return CeilDiv(columns, kPanelColumns); }
  int64_t bytes() const { return panels() * panel_bytes(); }

  int64_t depth;
  int64_t columns;
  FloatFormat floats = FloatFormat::kFp32;  // It applies if there are no blocks.
  std::optional<BlockFormat> blocks;
};

// Whether the format has each of these values exactly, and they are finite.
bool FitsExactly(FloatFormat format, const float* values, int64_t count);

// Packs a part of a matrix whose values fit a 16-bit format. It starts at `row` and `column`.
void PackHalves(const PanelWeights& layout, Matrix<const float> part, int64_t row, int64_t column,
                std::byte* panels);

// Packs one block of one column. It has an unsigned weight in each byte of `weights`.
void PackBlock(const PanelWeights& layout, int64_t block, int64_t column, const uint8_t* weights,
               float scale, int zero_point, std::byte* panels);

// Quantises and packs a part of a matrix, for a layout of 8 bits with BF16 scales and no zero
// points. The part has whole blocks, but for the matrix's last. A block with a value that is not
// finite gets a scale of NaN.
void QuantizeBlocks(const PanelWeights& layout, Matrix<const float> part, int64_t row,
                    int64_t column, std::byte* panels);

// These give the values of one column, or of one row, in FP32.
void UnpackPanelColumn(const PanelWeights& layout, const std::byte* panels, int64_t column,
                       float* to);
void UnpackPanelRow(const PanelWeights& layout, const std::byte* panels, int64_t row, float* to);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_PANELS_WEIGHTS_H_
