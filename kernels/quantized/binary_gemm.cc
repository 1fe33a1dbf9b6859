#include "kernels/quantized/binary_gemm.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace ragtime::kernels {
namespace {

template <typename T>
auto LoadFour(const T* from) {
  using Four [[gnu::vector_size(16)]] = T;
  Four four;
  std::memcpy(&four, from, sizeof four);
  return four;
}

// Returns a bit for each of up to 32 elements, which is set where test(a, b) holds.
template <typename T, typename Test>
uint32_t BitsWhere(const T* a, const T* b, int64_t count, const Test& test) {
  uint32_t bits = 0;
  if (count < 32) {
    for (int64_t i = 0; i < count; ++i) bits |= uint32_t{test(a[i], b[i])} << i;
    return bits;
  }
  using Quad [[gnu::vector_size(16)]] = uint32_t;
  Quad lanes = {};
#pragma GCC unroll 8
  for (int i = 0; i < 32; i += 4)
    lanes |= reinterpret_cast<Quad>(test(LoadFour(a + i), LoadFour(b + i))) & Quad{1, 2, 4, 8} << i;
  lanes |= __builtin_shufflevector(lanes, lanes, 2, 3, 0, 1);
  return lanes[0] | lanes[1];
}

// The compiler can vectorise this, unlike std::popcount on a CPU without that instruction.
uint32_t CountBits(uint32_t bits) {
  bits -= bits >> 1 & 0x55555555;
  bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
  bits = (bits + (bits >> 4)) & 0x0f0f0f0f;
  bits += bits >> 8;
  return (bits + (bits >> 16)) & 0xff;
}

}  // namespace

void TakeSigns(Matrix<const float> x, int zero_sign, Signs* signs) {
  static constexpr float kZeros[32] = {};
  for (int64_t row = 0; row < x.rows; ++row) {
    for (int64_t first = 0; first < x.columns; first += 32, ++signs) {
      const float* from = &x(row, first);
      const int64_t count = std::min<int64_t>(32, x.columns - first);
      const auto where = [&](const auto& test) { return BitsWhere(from, kZeros, count, test); };
      signs->positive = zero_sign > 0 ? where(std::greater_equal()) : where(std::greater());
      signs->negative =
          zero_sign == 0 ? where(std::less()) : signs->positive ^ (~0U >> (32 - count));
    }
  }
}

void CompareSums(const GemmTile& tile, Matrix<const int32_t> sums, const int32_t* low,
                 const int32_t* high, Signs* signs, int64_t stride) {
  if (tile.signs.compare != nullptr && sums.columns % 32 == 0) {
    tile.signs.compare(sums, low, high, signs, stride);
    return;
  }
  for (int64_t first = 0; first < sums.columns; first += 32, low += 32, high += 32, ++signs) {
    const int64_t count = std::min<int64_t>(32, sums.columns - first);
    for (int64_t row = 0; row < sums.rows; ++row) {
      const int32_t* from = &sums(row, first);
      signs[row * stride] = {BitsWhere(from, high, count, std::greater()),
                             BitsWhere(from, low, count, std::less())};
    }
  }
}

// With kSignNibbles, every four signs take a byte in a column, and a table's 16-bit offset in a
// row.
PackedGemm PackedBinaryGemm(const GemmTile& tile, int64_t taps, int64_t channels, int64_t columns) {
  const int64_t spread = tile.encoding == Encoding::kSignNibbles ? 2 : 1;
  return {&tile, columns, 1, taps * SignWords(channels), 2 * spread, spread};
}

void PackBinaryWeights(const PackedGemm& gemm, const FilterBank<float>& weights, int64_t column,
                       int zero_sign, uint32_t* packed) {
  const int64_t panel = gemm.tile->panel;
  const Encoding encoding = gemm.tile->encoding;
  uint32_t* term = gemm.Column(packed, column);
  *term = 1;
  auto* bytes = reinterpret_cast<uint8_t*>(term + panel - column % panel) + column % panel;
  weights.ForEachWeight(column, RoundUp(weights.channels, 32), [=](uint64_t k, float weight) {
    const uint32_t bit = (zero_sign > 0 ? weight >= 0 : weight > 0) ? 1 : 0;
    if (encoding == Encoding::kSignWords) {
      term[(1 + k / 32) * panel] |= bit << k % 32;
    } else if (encoding == Encoding::kSignBytes) {
      bytes[k / 8 * panel] |= bit << k % 8;
    } else {  // A word's nibbles come in the order 0, 4, 1, 5, 2, 6, 3, 7.
      bytes[(k / 32 * 8 + k / 4 % 4 * 2 + k / 16 % 2) * panel] |= bit << k % 4;
    }
  });
}

void EncodeBinaryRows(const PackedGemm& gemm, Matrix<const Signs> x, uint32_t* rows) {
  if (gemm.tile->signs.encode != nullptr) {
    gemm.tile->signs.encode(x, rows);
    return;
  }
  for (int64_t row = 0; row < x.rows; ++row, rows += gemm.row_size()) {
    const Signs* from = &x(row, 0);
    uint32_t count = 0;
#pragma omp simd reduction(+ : count)
    for (int64_t k = 0; k < x.columns; ++k) count += CountBits(from[k].positive | from[k].negative);
    rows[0] = count;
    if (gemm.tile->encoding != Encoding::kSignNibbles) {
      std::copy_n(&from->positive, 2 * x.columns, rows + 1);
      continue;
    }
#pragma omp simd
    for (int64_t k = 0; k < x.columns; ++k) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        rows[1 + 4 * k + i] = (from[k].positive >> 4 * i & 0x000f000f) << 4 |
                              (from[k].negative >> 4 * i & 0x000f000f) << 8;
      }
    }
  }
}

}  // namespace ragtime::kernels
