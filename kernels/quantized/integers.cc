#include "kernels/quantized/integers.h"

namespace ragtime::kernels {
namespace {

using Short [[gnu::may_alias]] = int16_t;

void EncodeShorts(Matrix<const uint8_t> x, ZeroPoint code, Short* to, int64_t stride) {
  if (x.row_stride == stride) x = {x.data, 1, (x.rows - 1) * stride + x.columns};
  const uint8_t flip = code.is_signed ? 0x80 : 0;
  const auto zero = static_cast<int16_t>(code.zero + flip);
  for (int64_t row = 0; row < x.rows; ++row, to += stride) {
    const uint8_t* from = &x(row, 0);
#pragma omp simd
    for (int64_t k = 0; k < x.columns; ++k) to[k] = static_cast<int16_t>((from[k] ^ flip) - zero);
  }
}

}  // namespace

PackedGemm IntegerProduct(const WordTile& tile, int64_t depth, int64_t columns, bool centred) {
  if (tile.encoding == Encoding::kShorts) return {&tile, columns, 0, CeilDiv(depth, 2)};
  return {&tile, columns, centred ? 1 : 2, CeilDiv(depth, 4)};
}

// With both sides in the instruction's ranges, the sum is
//   sum(x * w) - x_zero * sum(w - w_zero) - sum(x) * w_zero.
void PackIntegers(const PackedGemm& product, const FilterBank<uint8_t>& weights, int64_t column,
                  ZeroPoint code, uint32_t* packed) {
  const int64_t panel = product.tile->panel;
  uint32_t* terms = product.Column(packed, column);
  uint32_t* words = terms + product.terms * panel;
  if (product.tile->encoding == Encoding::kShorts) {
    return weights.ForEachWeight(column, weights.channels, [=](uint64_t k, uint8_t byte) {
      words[k / 2 * panel] |= uint32_t{static_cast<uint16_t>(code.Value(byte) - code.zero)}
                              << (k % 2 * 16);
    });
  }
  uint32_t sum = 0;
  weights.ForEachWeight(column, weights.channels, [&](uint64_t k, uint8_t byte) {
    words[k / 4 * panel] |= uint32_t{static_cast<uint8_t>(byte - code.middle())} << (k % 4 * 8);
    sum += code.Value(byte) - code.zero;
  });
  terms[0] = -sum;
  if (product.terms > 1) terms[panel] = code.middle() - code.zero;
}

bool NeedsNoEncoding(const PackedGemm& product, bool is_signed) {
  return product.terms == 1 &&
         product.tile->encoding == (is_signed ? Encoding::kSignedBytes : Encoding::kUnsignedBytes);
}

// What a row's last word has to spare meets weights of zero, so it may hold anything.
void EncodeIntegers(const PackedGemm& product, Matrix<const uint8_t> x, ZeroPoint code,
                    uint32_t* rows) {
  if (product.tile->encoding == Encoding::kShorts) {
    return EncodeShorts(x, code, reinterpret_cast<Short*>(rows), 2 * product.row_size());
  }
  const int shift = (product.tile->encoding == Encoding::kSignedBytes ? 0 : 128) - code.middle();
  const auto flip = static_cast<uint8_t>(shift);
  const uint8_t to_unsigned = code.is_signed ? 0x80 : 0;
  for (int64_t row = 0; row < x.rows; ++row, rows += product.row_size()) {
    const uint8_t* from = &x(row, 0);
    auto* to = reinterpret_cast<uint8_t*>(rows + product.terms);
#pragma omp simd
    for (int64_t k = 0; k < x.columns; ++k) to[k] = from[k] ^ flip;
    rows[0] = code.zero + shift;
    if (product.terms < 2) continue;
    auto sum = static_cast<uint32_t>((shift - to_unsigned) * x.columns);
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < x.columns; ++k) sum += from[k] ^ to_unsigned;
    rows[1] = sum;
  }
}

}  // namespace ragtime::kernels
