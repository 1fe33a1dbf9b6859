#include <immintrin.h>

#include "kernels/quantized/tile.h"

namespace ragtime::kernels {
namespace {

// AVX2 has no vector popcount. Instead, four signs of a row choose a table, and a shuffle looks up
// four signs from each of 32 columns in it. An entry is the number of signs that are opposite.
struct SignTables {
  constexpr SignTables() {
    for (int i = 0; i < 256 * 16; ++i) {
      const int weights = i & 15, positive = i >> 4 & 15, negative = i >> 8;
      entries[i] = __builtin_popcount((weights & negative) | (~weights & positive));
    }
  }
  alignas(64) uint8_t entries[256 * 16] = {};
};
constexpr SignTables kSignTables;

// Adds to the counts of `opposite` signs, for kSpareRows rows and 64 columns. The rows begin at
// `starts`.
void CountOpposites(const uint16_t* offsets, const int64_t* starts, const __m256i* columns,
                    int64_t steps, __m256i* opposite) {
  using Counts [[gnu::vector_size(32)]] = uint8_t;
  Counts counts[2 * kSpareRows] = {};
#pragma GCC unroll 4
  for (const uint16_t* end = offsets + steps; offsets < end; ++offsets, columns += 2) {
#pragma GCC unroll 8
    for (int i = 0; i < 2 * kSpareRows; ++i) {
      const auto* table =
          reinterpret_cast<const __m128i*>(kSignTables.entries + offsets[starts[i / 2]]);
      const __m256i found = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(*table),
                                                _mm256_loadu_si256(columns + i % 2));
      counts[i] += reinterpret_cast<Counts>(found);
      asm("" : "+x"(counts[i]));
    }
  }
  alignas(32) uint64_t bytes[8 * kSpareRows];
#pragma GCC unroll 8
  for (int i = 0; i < 2 * kSpareRows; ++i)
    reinterpret_cast<__m256i*>(bytes)[i] = reinterpret_cast<__m256i>(counts[i]);
#pragma GCC unroll 8
  for (int i = 0; i < 8 * kSpareRows; ++i) {
    opposite[i] = _mm256_add_epi32(
        opposite[i],
        _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes + i))));
  }
}

void MultiplySigns(const TileArgs& block) {
  constexpr int64_t kMostSteps = 60;  // A step adds up to 4 to a count that must fit in a byte.
  const int64_t steps = 8 * block.words;
  const auto* columns = reinterpret_cast<const __m256i*>(block.panel + kSumsWidth);
  for (int64_t row = 0; row < block.rows.count; row += kSpareRows) {
    const uint32_t* words = block.rows.words + row * block.rows.stride;
    const uint32_t* zero_point_terms = block.rows.zero_point_terms + row * block.rows.terms_stride;
    // A spare row holds no valid table offsets, so it reads the first row's.
    int64_t starts[kSpareRows] = {};
    for (int i = 1; i < kSpareRows && row + i < block.rows.count; ++i)
      starts[i] = 2 * i * block.rows.stride;
    __m256i opposite[8 * kSpareRows] = {};
    for (int64_t step = 0; step < steps; step += kMostSteps) {
      CountOpposites(reinterpret_cast<const uint16_t*>(words) + step, starts, columns + 2 * step,
                     steps - step < kMostSteps ? steps - step : kMostSteps, opposite);
    }
    auto* sums = reinterpret_cast<__m256i*>(block.sums + row * kSumsWidth);
    for (int i = 0; i < 8 * kSpareRows; ++i) {
      const auto nonzero = static_cast<int>(zero_point_terms[i / 8 * block.rows.terms_stride]);
      _mm256_storeu_si256(sums + i, _mm256_sub_epi32(_mm256_set1_epi32(nonzero),
                                                     _mm256_add_epi32(opposite[i], opposite[i])));
    }
  }
}

}  // namespace

const GemmTile kAvx2Signs = {"binary (avx2 tables)", Encoding::kSignNibbles, kSumsWidth,
                             MultiplySigns};

}  // namespace ragtime::kernels
