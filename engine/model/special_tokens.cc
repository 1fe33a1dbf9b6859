#include "engine/model/special_tokens.h"

#include <algorithm>

namespace ragtime {
namespace {

constexpr int64_t kBertPadding = 0;
constexpr int64_t kBertStart = 101;
constexpr int64_t kBertSeparator = 102;

}  // namespace

std::vector<bool> SpecialTokens::RealIds(const Tensor& ids) const {
  const int64_t count = ids.size();
  const int64_t pad = padding.value_or(kBertPadding);
  int64_t first = 0;
  int64_t past = count;
  while (first < past && ids.IntAt(first) == pad) ++first;
  while (first < past && ids.IntAt(past - 1) == pad) --past;
  std::vector<bool> real(count, true);
  if (first == past || (first == 0 && past == count)) return real;

  const int64_t opening = ids.IntAt(first);
  const int64_t closing = ids.IntAt(past - 1);
  bool pads_start = false;
  bool pads_end = false;
  if (!padding) {
    pads_start = pads_end = opening == kBertStart && closing == kBertSeparator;
  } else if (ends.contains(pad)) {
    return real;  // An id that also ends texts is a token like any other.
  } else if (starts.contains(pad)) {
    // T5's id for padding starts its decoder's texts, but only pads those of its encoder.
    pads_end = first == 0 && ends.contains(closing);
  } else {
    pads_start = first > 1 || starts.contains(opening) || opening == kBertStart;
    pads_end = true;
  }
  if (pads_start) std::fill_n(real.begin(), first, false);
  if (pads_end) std::fill(real.begin() + past, real.end(), false);
  return real;
}

std::optional<int64_t> SpecialTokens::FindPair(const std::vector<int64_t>& ids) const {
  if (ids.size() < 3 || !pairs_have_types) return std::nullopt;
  if (!separator && (ids.front() != kBertStart || ids.back() != kBertSeparator))
    return std::nullopt;
  const int64_t id = separator.value_or(kBertSeparator);
  if (std::count(ids.begin() + 1, ids.end() - 1, id) == 0) return std::nullopt;
  return id;
}

}  // namespace ragtime
