#include "kernels/quantized/bfloats.h"

#include <bit>
#include <cmath>

#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {

PackedGemm BfloatProduct(const WordTile& tile, int64_t depth, int64_t columns) {
  return {&tile, columns, 0, CeilDiv(depth, 2)};
}

void PackBfloats(const PackedGemm& product, const FilterBank<float>& weights, int64_t column,
                 uint32_t* packed) {
  uint32_t* words = product.Column(packed, column);
  const int64_t panel = product.tile->panel;
  weights.ForEachWeight(column, weights.channels, [=](uint64_t k, float weight) {
    const auto bits = std::bit_cast<uint32_t>(weight);
    const uint32_t rounded = std::isnan(weight) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    words[k / 2 * panel] |= rounded << (k % 2 * 16);
  });
}

void EncodeBfloats(Isa isa, const PackedGemm& product, Matrix<const float> x, uint32_t* rows) {
  // A spare half must not hold a NaN.
  for (int64_t row = 1; x.columns % 2 != 0 && row <= x.rows; ++row)
    rows[row * product.words - 1] = 0;
  TableFor(isa).to_bfloats(
      View(x.data, {{x.columns}, {x.rows, x.row_stride}}),
      View(reinterpret_cast<uint16_t*>(rows), {{x.columns}, {x.rows, 2 * product.words}}));
}

}  // namespace ragtime::kernels
