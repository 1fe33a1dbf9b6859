#include "kernels/quantized/bf16_gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {

PackedGemm PackedBf16Gemm(const GemmTile& tile, int64_t depth, int64_t columns) {
  return {&tile, columns, 0, RoundUp(CeilDiv(depth, 2), tile.row_step)};
}

void PackBf16Weights(const PackedGemm& gemm, const FilterBank<float>& weights, int64_t column,
                     uint32_t* packed) {
  uint32_t* words = gemm.Column(packed, column);
  const int64_t panel = gemm.tile->panel;
  weights.ForEachWeight(column, weights.channels, [=](uint64_t k, float weight) {
    const auto bits = std::bit_cast<uint32_t>(weight);
    const uint32_t rounded = std::isnan(weight) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    words[k / 2 * panel] |= rounded << (k % 2 * 16);
  });
}

void EncodeBf16Rows(Isa isa, const PackedGemm& gemm, Matrix<const float> x, uint32_t* rows) {
  // The room after a row's last value must not hold a NaN.
  for (int64_t row = 0; x.columns < 2 * gemm.words && row < x.rows; ++row)
    std::fill(rows + row * gemm.words + x.columns / 2, rows + (row + 1) * gemm.words, 0);
  TableFor(isa).to_bfloats(
      View(x.data, {{x.columns}, {x.rows, x.row_stride}}),
      View(reinterpret_cast<uint16_t*>(rows), {{x.columns}, {x.rows, 2 * gemm.words}}));
}

}  // namespace ragtime::kernels
