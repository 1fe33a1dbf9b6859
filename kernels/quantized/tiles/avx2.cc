#include <immintrin.h>

#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

// AVX2's product of bytes saturates, so they are widened.
struct Shorts : TileLoop<Shorts, 8, 6, 2> {
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    sum += reinterpret_cast<Vector>(
        _mm256_madd_epi16(reinterpret_cast<__m256i>(Broadcast(*x)), reinterpret_cast<__m256i>(w)));
    asm(""
        : "+x"(
            sum));  // Or the compiler would add products to each other, and run out of registers.
    return sum;
  }
};

// Without a popcount, four signs of a row choose a table, in which a shuffle looks up four signs of
// each of 32 columns. An entry is the number of signs that are opposite.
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

// Adds to the `opposite` signs of kSpareRows rows, which lie at `starts`, by 64 columns.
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

void MultiplySigns(const WordBlock& block) {
  constexpr int64_t kMostSteps = 60;  // Of up to 4 each, in a byte.
  const int64_t steps = 8 * block.words;
  const auto* columns = reinterpret_cast<const __m256i*>(block.panel + kSumsWidth);
  for (int64_t row = 0; row < block.rows.count; row += kSpareRows) {
    const uint32_t* words = block.rows.words + row * block.rows.stride;
    const uint32_t* terms = block.rows.terms + row * block.rows.terms_stride;
    int64_t starts[kSpareRows] = {};  // A spare row has no offsets that could be trusted.
    for (int i = 1; i < kSpareRows && row + i < block.rows.count; ++i)
      starts[i] = 2 * i * block.rows.stride;
    __m256i opposite[8 * kSpareRows] = {};
    for (int64_t step = 0; step < steps; step += kMostSteps) {
      CountOpposites(reinterpret_cast<const uint16_t*>(words) + step, starts, columns + 2 * step,
                     steps - step < kMostSteps ? steps - step : kMostSteps, opposite);
    }
    auto* sums = reinterpret_cast<__m256i*>(block.sums + row * kSumsWidth);
    for (int i = 0; i < 8 * kSpareRows; ++i) {
      _mm256_storeu_si256(
          sums + i, reinterpret_cast<__m256i>(terms[i / 8 * block.rows.terms_stride] -
                                              2 * reinterpret_cast<Shorts::Vector>(opposite[i])));
    }
  }
}

}  // namespace

const WordTile kAvx2Shorts = {"int8 (avx2)", Encoding::kShorts, Shorts::kPanel, Shorts::Multiply};
const WordTile kAvx2Signs = {"binary (avx2 tables)", Encoding::kSignNibbles, kSumsWidth,
                             MultiplySigns};

}  // namespace ragtime::kernels
