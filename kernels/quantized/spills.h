// Exact sums from AVX2's byte multiplication, whose results are only 16 bits wide.
//
// vpmaddubsw multiplies unsigned inputs by signed weights, and adds neighbouring products with
// saturation. The tile also adds the results of two words before it widens them. So one 16-bit sum
// has four weights: the same half of both words of a run. No input exceeds 255, so the sum fits if
// the positive weights among those four add up to at most 128, and so do the negative ones.
//
// Most runs of a trained network fit. From the others, packing moves a word, or half of its values,
// to a spill. The tile multiplies each spill by itself, after the lines.

#ifndef RAGTIME_KERNELS_QUANTIZED_SPILLS_H_
#define RAGTIME_KERNELS_QUANTIZED_SPILLS_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/quantized/packed_gemm.h"

namespace ragtime::kernels {

inline constexpr int kRunWeights = 8;
inline constexpr int kMostInNarrowSum = 128;

// Returns the largest total of the weights that have one sign and share a 16-bit sum.
template <typename T>
auto LargestNarrowSum(const T* run) {
  decltype(run[0] + run[0]) largest = 0;
  for (const T* half : {run, run + 2}) {
    decltype(largest) positive = 0, all = 0;
    for (const T weight : {half[0], half[1], half[4], half[5]}) {
      positive += std::max<T>(weight, 0);
      all += weight;
    }
    largest = std::max({largest, positive, positive - all});
  }
  return largest;
}

// Moves what does not fit from a column's `weights`, which SignedWeights made, to its list of
// spills.
void MoveToSpills(const PackedGemm& gemm, int64_t column, std::span<int8_t> weights,
                  uint32_t* packed);
// Adds a column's spills back to its `weights`.
void AddSpills(const PackedGemm& gemm, const uint32_t* packed, int64_t column,
               std::span<uint8_t> weights);

// Counts the spills that a matrix would have. It may see the matrix in blocks, each of which starts
// at a multiple of 8 on both axes.
class SpillCounter {
 public:
  SpillCounter(int64_t depth, int64_t columns, bool is_signed);

  // Counts a block that has `count` filters, the first of which is column `first` of the matrix.
  void Add(const FilterBank<uint8_t>& block, int64_t first, int64_t count);

  // Returns the length of the longest list.
  int64_t longest() const { return std::ranges::max(spills_); }
  // Whether the weights would take less time, and no more memory, than if they were widened.
  bool AreFew() const;

 private:
  const int64_t words_;
  const bool is_signed_;
  std::vector<int64_t> spills_;  // The length of each list.
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_SPILLS_H_
