#include "kernels/quantized/int8_gemm.h"

#include <cstring>
#include <numeric>

#include "kernels/quantized/spills.h"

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

// Returns the place of one of a column's words among the packed weights.
int64_t PlaceOf(const PackedGemm& gemm, int64_t column, int64_t word) {
  const int64_t width = gemm.tile->panel;
  const int64_t lines = column / width * gemm.panel_size() + gemm.zero_point_terms * width;
  if (gemm.tile->layout != PanelLayout::kPairsOfWords) return lines + word * width + column % width;
  return lines + (word / 2 * width + column % width) * 2 + word % 2;
}

}  // namespace

PackedGemm PackedInt8Gemm(const GemmTile& tile, int64_t depth, int64_t columns, bool symmetric,
                          int64_t spills) {
  if (tile.encoding == Encoding::kInt16) return {&tile, columns, 0, CeilDiv(depth, 2)};
  PackedGemm gemm = {&tile, columns, symmetric ? 1 : 2, RoundUp(CeilDiv(depth, 4), tile.run())};
  if (tile.layout == PanelLayout::kSpills)
    gemm.spill_lines = CeilDiv(1 + spills * kSpillSize, kSpillColumns);
  return gemm;
}

std::vector<int8_t> SignedWeights(const FilterBank<uint8_t>& weights, int64_t filter,
                                  bool is_signed) {
  std::vector<int8_t> bytes(RoundUp(weights.taps * weights.channels, 8));
  const uint8_t flip = is_signed ? 0 : 0x80;
  weights.ForEachWeight(filter, weights.channels,
                        [to = bytes.data(), flip](int64_t k, uint8_t byte) {
                          to[k] = static_cast<int8_t>(byte ^ flip);
                        });
  return bytes;
}

// With both sides in the instruction's ranges, the sum is
//   sum(x * w) - x_zero * sum(w - w_zero) - sum(x) * w_zero.
void PackInt8Weights(const PackedGemm& gemm, const FilterBank<uint8_t>& weights, int64_t column,
                     ZeroPoint zero_point, uint32_t* packed) {
  const int64_t panel = gemm.tile->panel, depth = weights.taps * weights.channels;
  std::vector<int8_t> bytes = SignedWeights(weights, column, zero_point.is_signed);
  const int zero = zero_point.value - zero_point.middle();
  uint32_t* first_word = packed + PlaceOf(gemm, column, 0);
  if (gemm.tile->encoding == Encoding::kInt16) {
    auto* shorts = reinterpret_cast<Short*>(first_word);
    for (int64_t k = 0; k < depth; ++k)
      shorts[k / 2 * 2 * panel + k % 2] = static_cast<int16_t>(bytes[k] - zero);
    return;
  }
  uint32_t* zero_point_terms = gemm.Column(packed, column);
  zero_point_terms[0] = zero * depth - std::accumulate(bytes.begin(), bytes.end(), int64_t{0});
  if (gemm.zero_point_terms > 1) zero_point_terms[panel] = -zero;
  if (gemm.tile->layout == PanelLayout::kSpills) MoveToSpills(gemm, column, bytes, packed);
  const int64_t second = PlaceOf(gemm, column, 1) - PlaceOf(gemm, column, 0);
  for (int64_t word = 0; word < gemm.words; ++word)
    std::memcpy(first_word + word / 2 * 2 * panel + word % 2 * second, &bytes[4 * word], 4);
}

void UnpackInt8Weights(const PackedGemm& gemm, const uint32_t* packed, int64_t depth,
                       int64_t column, ZeroPoint zero_point, uint8_t* to) {
  const int64_t panel = gemm.tile->panel;
  const uint32_t* words = packed + PlaceOf(gemm, column, 0);
  if (gemm.tile->encoding == Encoding::kInt16) {
    for (int64_t k = 0; k < depth; ++k)
      to[k] = static_cast<uint8_t>((words[k / 2 * panel] >> (k % 2 * 16)) + zero_point.value);
    return;
  }
  const int64_t second = PlaceOf(gemm, column, 1) - PlaceOf(gemm, column, 0);
  for (int64_t k = 0; k < depth; ++k) {
    const uint32_t word = words[k / 8 * 2 * panel + k / 4 % 2 * second];
    to[k] = static_cast<uint8_t>((word >> (k % 4 * 8)) + zero_point.middle());
  }
  if (gemm.tile->layout == PanelLayout::kSpills) AddSpills(gemm, packed, column, {to, to + depth});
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
  const int64_t values_at = gemm.values_at(), row_size = gemm.row_size();
  for (int64_t row = 0; row < x.rows; ++row, rows += row_size) {
    const uint8_t* from = &x(row, 0);
    auto* to = reinterpret_cast<uint8_t*>(rows + values_at);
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
