// What a model's special token ids show about a text: that it is padded, or that it is a pair.

#ifndef RAGTIME_ENGINE_MODEL_SPECIAL_TOKENS_H_
#define RAGTIME_ENGINE_MODEL_SPECIAL_TOKENS_H_

#include <optional>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// Where the ids are not known, those of BERT are recognised: 101 starts a text, 102 ends it, and 0
// pads it.
struct SpecialTokens {
  // For each of a text's `ids`, whether it is real and not part of a run of padding at either end.
  std::vector<bool> RealIds(const Tensor& ids) const;

  // Returns the separator's id if it occurs inside `ids`, which makes them a pair of texts. The ids
  // must have no padding.
  std::optional<int64_t> FindPair(const std::vector<int64_t>& ids) const;

  std::optional<int64_t> padding;
  std::optional<int64_t> separator;  // It stands between the two texts of a pair.
  std::set<int64_t> starts;          // The ids that start a text.
  std::set<int64_t> ends;            // The ids that end one.
  bool pairs_have_types = true;      // False if the tokenizer gives every token the type 0.
  // Says why one of the tokenizer's files could not be read. The ids above may then be incomplete.
  absl::Status read_error;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_SPECIAL_TOKENS_H_
