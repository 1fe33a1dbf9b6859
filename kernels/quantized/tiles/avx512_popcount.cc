#include <immintrin.h>

#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct SignWords : TileLoop<SignWords, 16, 4, 4> {
  static constexpr Element kElement = Element::kBinary;
  static constexpr int kPlanes = 2;
  static const uint32_t* Row(const uint32_t* planes) { return planes; }
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    constexpr int kSelect = 0xca;  // a ? b : c
    const __m512i opposite = _mm512_ternarylogic_epi32(
        reinterpret_cast<__m512i>(w), reinterpret_cast<__m512i>(Broadcast(x[1])),
        reinterpret_cast<__m512i>(Broadcast(x[0])), kSelect);
    return sum + reinterpret_cast<Vector>(_mm512_popcnt_epi32(opposite));
  }
  template <int kWidth>
  static Vector Total(const Sum* opposite, int row, int v) {
    return -(opposite[row * kWidth + v] + opposite[row * kWidth + v]);
  }
};

// A channel has at most one of its two bits set, so counting all of a row's bits counts its nonzero
// inputs.
void Encode(const Matrix<const Signs>& x, uint32_t* rows) {
  const int64_t words = 2 * x.columns;
  for (int64_t row = 0; row < x.rows; ++row, rows += 1 + words) {
    const auto* from = reinterpret_cast<const uint32_t*>(x.data + row * x.row_stride);
    __m512i counts = _mm512_setzero_si512();
    for (int64_t k = 0; k < words; k += 16) {
      const __mmask16 within = words - k < 16 ? (1U << (words - k)) - 1 : 0xffff;
      const __m512i bits = _mm512_maskz_loadu_epi32(within, from + k);
      _mm512_mask_storeu_epi32(rows + 1 + k, within, bits);
      counts = _mm512_add_epi32(counts, _mm512_popcnt_epi32(bits));
    }
    rows[0] = _mm512_reduce_add_epi32(counts);
  }
}

void Compare(const Matrix<const int32_t>& sums, const int32_t* low, const int32_t* high,
             Signs* signs, int64_t stride) {
  const auto above = [](const int32_t* a, const int32_t* b) {
    const auto half = [&](int at) {
      return _mm512_cmpgt_epi32_mask(_mm512_loadu_si512(a + at), _mm512_loadu_si512(b + at));
    };
    return _mm512_kunpackw(half(16), half(0));
  };
  for (int64_t row = 0; row < sums.rows; ++row, signs += stride) {
    const int32_t* from = sums.data + row * sums.row_stride;
    for (int64_t first = 0; first < sums.columns; first += 32)
      signs[first / 32] = {above(from + first, high + first), above(low + first, from + first)};
  }
}

}  // namespace

const GemmTile kAvx512Signs = {.name = "binary (avx512-vpopcntdq)",
                               .encoding = Encoding::kSignWords,
                               .panel = SignWords::kPanel,
                               .multiply = SignWords::Multiply,
                               .signs = {Encode, Compare}};

}  // namespace ragtime::kernels
