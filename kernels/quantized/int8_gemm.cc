#include "kernels/quantized/int8_gemm.h"

namespace ragtime::kernels {
namespace {

using Short [[gnu::may_alias]] = int16_t;

void EncodeShorts(Matrix<const uint8_t> x, ZeroPoint zero_point, Short* to, int64_t stride) {
  if (x.row_stride == stride) x = {x.data, 1, (x.rows - 1) * stride + x.columns};
  const uint8_t flip = zero_point.is_signed ? 0x80 : 0;
  const auto zero = static_cast<int16_t>(zero_point.value + flip);
  for (int64_t row = 0; row < x.rows; ++row, to += stride) {
    const uint8_t* from = &x(row, 0);
#pragma omp simd
    for (int64_t k = 0; k < x.columns; ++k) to[k] = static_cast<int16_t>((from[k] ^ flip) - zero);
  }
}

}  // namespace

PackedGemm PackedInt8Gemm(const GemmTile& tile, int64_t depth, int64_t columns, bool symmetric) {
  if (tile.encoding == Encoding::kInt16) return {&tile, columns, 0, CeilDiv(depth, 2)};
  return {&tile, columns, symmetric ? 1 : 2, CeilDiv(depth, 4)};
}

// With both sides in the instruction's ranges, the sum is
//   sum(x * w) - x_zero * sum(w - w_zero) - sum(x) * w_zero.
void PackInt8Weights(const PackedGemm& gemm, const FilterBank<uint8_t>& weights, int64_t column,
                     ZeroPoint zero_point, uint32_t* packed) {
  const int64_t panel = gemm.tile->panel;
  uint32_t* zero_point_terms = gemm.Column(packed, column);
  uint32_t* words = zero_point_terms + gemm.zero_point_terms * panel;
  if (gemm.tile->encoding == Encoding::kInt16) {
    weights.ForEachWeight(column, weights.channels, [=](uint64_t k, uint8_t byte) {
      words[k / 2 * panel] |=
          uint32_t{static_cast<uint16_t>(zero_point.ToInt(byte) - zero_point.value)}
          << (k % 2 * 16);
    });
    return;
  }
  uint32_t sum = 0;
  weights.ForEachWeight(column, weights.channels, [&](uint64_t k, uint8_t byte) {
    words[k / 4 * panel] |= uint32_t{static_cast<uint8_t>(byte - zero_point.middle())}
                            << (k % 4 * 8);
    sum += zero_point.ToInt(byte) - zero_point.value;
  });
  zero_point_terms[0] = -sum;
  if (gemm.zero_point_terms > 1) zero_point_terms[panel] = zero_point.middle() - zero_point.value;
}

void UnpackInt8Weights(const PackedGemm& gemm, const uint32_t* packed, int64_t depth,
                       int64_t column, ZeroPoint zero_point, uint8_t* to) {
  const int64_t panel = gemm.tile->panel;
  const uint32_t* words =
      packed + column / panel * gemm.panel_size() + column % panel + gemm.zero_point_terms * panel;
  if (gemm.tile->encoding == Encoding::kInt16) {
    for (int64_t k = 0; k < depth; ++k)
      to[k] = static_cast<uint8_t>((words[k / 2 * panel] >> (k % 2 * 16)) + zero_point.value);
    return;
  }
  for (int64_t k = 0; k < depth; ++k)
    to[k] = static_cast<uint8_t>((words[k / 4 * panel] >> (k % 4 * 8)) + zero_point.middle());
}

bool NeedsNoEncoding(const PackedGemm& gemm, bool is_signed) {
  return gemm.zero_point_terms == 1 &&
         gemm.tile->encoding == (is_signed ? Encoding::kInt8 : Encoding::kUint8);
}

// The spare bytes of a row's last word are multiplied by weights of zero, so they may hold
// anything.
void EncodeInt8Rows(const PackedGemm& gemm, Matrix<const uint8_t> x, ZeroPoint zero_point,
                    uint32_t* rows) {
  if (gemm.tile->encoding == Encoding::kInt16) {
    EncodeShorts(x, zero_point, reinterpret_cast<Short*>(rows), 2 * gemm.row_size());
    return;
  }
  const int shift = (gemm.tile->encoding == Encoding::kInt8 ? 0 : 128) - zero_point.middle();
  const auto flip = static_cast<uint8_t>(shift);
  const uint8_t to_unsigned = zero_point.is_signed ? 0x80 : 0;
  for (int64_t row = 0; row < x.rows; ++row, rows += gemm.row_size()) {
    const uint8_t* from = &x(row, 0);
    auto* to = reinterpret_cast<uint8_t*>(rows + gemm.zero_point_terms);
#pragma omp simd
    for (int64_t k = 0; k < x.columns; ++k) to[k] = from[k] ^ flip;
    rows[0] = zero_point.value + shift;
    if (gemm.zero_point_terms < 2) continue;
    auto sum = static_cast<uint32_t>((shift - to_unsigned) * x.columns);
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < x.columns; ++k) sum += from[k] ^ to_unsigned;
    rows[1] = sum;
  }
}

}  // namespace ragtime::kernels
