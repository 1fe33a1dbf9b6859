#include "kernels/quantized/spills.h"

#include <array>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "kernels/quantized/int8_gemm.h"

namespace ragtime::kernels {
namespace {

using Word = std::array<int8_t, 4>;

// Takes half of each value from a word whose own sums do not fit. Both halves fit.
Word TakeExcess(int8_t* word) {
  Word excess = {};
  const auto fits = [](int a, int b) { return std::abs(a + b) <= kMostInNarrowSum; };
  if (fits(word[0], word[1]) && fits(word[2], word[3])) return excess;
  for (int i = 0; i < 4; ++i) {
    excess[i] = static_cast<int8_t>(word[i] / 2);
    word[i] = static_cast<int8_t>(word[i] - excess[i]);
  }
  return excess;
}

// Makes all the runs fit, and calls spill(index, word) for each word that it takes from them.
void Split(std::span<int8_t> weights, const auto& spill) {
  for (int64_t index = 0; 4 * index < std::ssize(weights); index += 2) {
    int8_t* run = &weights[4 * index];
    if (LargestNarrowSum(run) <= kMostInNarrowSum) continue;
    const auto take = [&](int64_t from, Word word) {
      if (word != Word{}) spill(from, std::bit_cast<uint32_t>(word));
    };
    take(index, TakeExcess(run));
    take(index + 1, TakeExcess(run + 4));
    if (LargestNarrowSum(run) <= kMostInNarrowSum) continue;
    take(index + 1, {run[4], run[5], run[6], run[7]});
    std::fill_n(run + 4, 4, 0);
  }
}

int64_t PlaceOfList(const PackedGemm& gemm, int64_t column) {
  const int64_t width = gemm.tile->panel;
  return column / width * gemm.panel_size() + (gemm.zero_point_terms + gemm.words) * width +
         column % width / kSpillColumns * gemm.spill_lines * kSpillColumns;
}

}  // namespace

// Columns share a spill if they spill from the same word.
void MoveToSpills(const PackedGemm& gemm, int64_t column, std::span<int8_t> weights,
                  uint32_t* packed) {
  uint32_t* list = packed + PlaceOfList(gemm, column);
  const int64_t room = (gemm.spill_lines * kSpillColumns - 1) / kSpillSize;
  const int64_t lane = 1 + column % kSpillColumns;
  Split(weights, [&](int64_t index, uint32_t word) {
    uint32_t* spill = list + 1;
    int64_t number = 0;
    for (; number < list[0] && (spill[0] != index || spill[lane] != 0); ++number)
      spill += kSpillSize;
    // The room was counted, so this happens only if the file has changed, which fails the load.
    if (number == room) return;
    if (number == list[0]) ++list[0];
    spill[0] = index;
    spill[lane] = word;
  });
}

void AddSpills(const PackedGemm& gemm, const uint32_t* packed, int64_t column,
               std::span<uint8_t> weights) {
  const uint32_t* list = packed + PlaceOfList(gemm, column);
  for (int64_t number = 0; number < list[0]; ++number) {
    const uint32_t* spill = list + 1 + number * kSpillSize;
    const auto word = std::bit_cast<Word>(spill[1 + column % kSpillColumns]);
    for (int64_t i = 0, k = 4 * int64_t{spill[0]}; i < 4 && k < std::ssize(weights); ++i, ++k)
      weights[k] += word[i];
  }
}

SpillCounter::SpillCounter(int64_t depth, int64_t columns, bool is_signed)
    : words_(CeilDiv(depth, 4)), is_signed_(is_signed), spills_(CeilDiv(columns, kSpillColumns)) {}

void SpillCounter::Add(const FilterBank<uint8_t>& block, int64_t first, int64_t count) {
  const int64_t words = 2 * CeilDiv(block.taps * block.channels, kRunWeights);
  std::vector<uint8_t> shared(words);  // The spills that the list has for each word.
  for (int64_t filter = 0; filter < count; ++filter) {
    if (filter % kSpillColumns == 0) std::ranges::fill(shared, 0);
    int64_t previous = -1, own = 0;
    std::vector<int8_t> weights = SignedWeights(block, filter, is_signed_);
    Split(weights, [&](int64_t index, uint32_t /*word*/) {
      own = index == previous ? own + 1 : 1;
      previous = index;
      if (own <= shared[index]) return;
      ++shared[index];
      ++spills_[(first + filter) / kSpillColumns];
    });
  }
}

// On Zen 3, a word takes 0.69 of the time that it would take widened, and a spill 0.85.
bool SpillCounter::AreFew() const {
  const int64_t all = std::reduce(spills_.begin(), spills_.end());
  return 3 * all < words_ * std::ssize(spills_) && longest() * kSpillSize < words_ * kSpillColumns;
}

}  // namespace ragtime::kernels
