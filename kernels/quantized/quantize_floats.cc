#include "kernels/quantized/quantize_floats.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/quantized/int8_gemm.h"
#include "kernels/quantized/spills.h"
#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

// The inverse of this is still finite.
constexpr float kSmallestScale = std::numeric_limits<float>::min();

// Rounds half to even without a call. x must be less than 2^22 in size.
int Round(float x) {
  constexpr float kRounder = 0x1.8p23F;
  return static_cast<int>(x + kRounder - kRounder);
}

float ScaleOf(const std::vector<float>& weights, bool must_not_spill) {
  float largest = 0, poison = 0;
#pragma omp simd reduction(max : largest) reduction(+ : poison)
  for (size_t k = 0; k < weights.size(); ++k) {  // NOLINT(modernize-loop-convert): for OpenMP.
    largest = std::max(largest, std::abs(weights[k]));
    poison += weights[k] * 0;
  }
  float scale = std::max(largest / 127, kSmallestScale);
  for (size_t k = 0; must_not_spill && k < weights.size(); k += kRunWeights) {
    // Rounding adds up to a half to each of the four weights.
    scale = std::max(scale, LargestNarrowSum(&weights[k]) / (kMostInNarrowSum - 2));
  }
  return scale + poison;
}

// Widens a row's bytes where they lie, from the last one down.
void WidenInPlace(uint32_t* row, int64_t depth, int zero) {
  using Short [[gnu::may_alias]] = int16_t;
  constexpr int64_t kChunk = 64;
  for (int64_t first = (depth - 1) / kChunk * kChunk; first >= 0; first -= kChunk) {
    const int64_t count = std::min(kChunk, depth - first);
    uint8_t bytes[kChunk];
    std::copy_n(reinterpret_cast<const uint8_t*>(row) + first, count, bytes);
    Short* to = reinterpret_cast<Short*>(row) + first;
#pragma omp simd
    for (int64_t k = 0; k < count; ++k) to[k] = static_cast<int16_t>(bytes[k] - zero);
  }
}

}  // namespace

const GemmTile& FastestInt8Tile(Isa isa) {
  const GemmTile& tile = *GemmTiles(isa, Element::kInt8).back();
  return tile.for_small_weights != nullptr ? *tile.for_small_weights : tile;
}

float QuantizeWeights(Isa isa, const PackedGemm& gemm, const FilterBank<float>& weights,
                      int64_t column, uint32_t* packed) {
  const int64_t depth = weights.taps * weights.channels;
  std::vector<float> values(RoundUp(depth, kRunWeights));
  weights.ForEachWeight(column, weights.channels,
                        [&](int64_t k, float weight) { values[k] = weight; });
  const float scale = ScaleOf(values, /*must_not_spill=*/isa == Isa::kAvx2);
  if (!std::isfinite(scale)) return NAN;

  std::vector<uint8_t> bytes(depth);
#pragma omp simd
  for (int64_t k = 0; k < depth; ++k) bytes[k] = static_cast<uint8_t>(Round(values[k] / scale));
  const FilterBank<uint8_t> filter = {bytes.data(), 1, depth, /*filter_stride=*/0};
  PackInt8Weights(gemm, filter, column, {.is_signed = true, .value = 0}, packed);
  return scale;
}

void QuantizeRows(Isa isa, const PackedGemm& gemm, Matrix<const float> x, uint32_t* rows,
                  float* scales) {
  constexpr int64_t kRows = 4;  // They are read twice, so they should stay in L1.
  const Encoding encoding = gemm.tile->encoding;
  const int shift = encoding == Encoding::kInt8 ? -128 : 0;
  const int64_t values_at = gemm.values_at(), row_size = gemm.row_size();
  for (int64_t first = 0; first < x.rows; first += kRows) {
    const int64_t count = std::min(kRows, x.rows - first);
    View input(&x(first, 0), {{x.columns}, {count, x.row_stride}});
    float ranges[kRows][2], gains[kRows];
    int32_t zeros[kRows];
    TableFor(isa).row_ranges(input, View(&ranges[0][0], {{2}, {count, 2}}));
    for (int64_t i = 0; i < count; ++i) {
      const auto [above, below] = ranges[i];
      const float scale = std::max(above / 255 + below / 255, kSmallestScale);
      const bool is_finite = std::isfinite(scale);
      scales[first + i] = is_finite ? scale : NAN;
      gains[i] = is_finite ? 1 / scale : 0;
      zeros[i] = is_finite ? Round(below * gains[i]) : 0;
    }

    uint32_t* to = rows + first * row_size;
    TableFor(isa).rows_to_bytes(
        input, View(gains, {{count}}), View(zeros, {{count}}), static_cast<uint8_t>(shift),
        View(reinterpret_cast<uint8_t*>(to + values_at), {{x.columns}, {count, 4 * row_size}}));
    for (int64_t i = 0; i < count; ++i, to += row_size) {
      if (encoding == Encoding::kInt16) {
        WidenInPlace(to, x.columns, zeros[i]);
      } else {
        to[0] = zeros[i] + shift;
      }
    }
  }
}

}  // namespace ragtime::kernels
