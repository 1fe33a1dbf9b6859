// Checks what a request brings, and turns it into items.

#ifndef RAGTIME_ENGINE_MODEL_ITEMS_H_
#define RAGTIME_ENGINE_MODEL_ITEMS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"

namespace ragtime {

// "sequence 2"
std::string SequenceName(int64_t index);

// Checks a tensor for each input, to run as one item. Its `name` is for errors, and may be empty.
absl::Status CheckItem(const Model& model, const Item& item, std::string_view name);

// Whether a request of sequences may leave this input out.
bool CanFillIn(const Port& input);

struct SequenceItems {
  std::vector<Item> items;
  std::vector<std::string> filled_in;  // The inputs that were left out.
};

// `sequences` has a list for each of the model's inputs, which is empty if the input is left out.
// Sequences come without the batch axis. An input of rank 0 may have one value for all.
absl::StatusOr<SequenceItems> ItemsFromSequences(const Model& model,
                                                 std::vector<std::vector<Tensor>> sequences);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_ITEMS_H_
