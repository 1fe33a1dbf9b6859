// Checks what a request brings, and turns it into items.

#ifndef RAGTIME_ENGINE_MODEL_ITEMS_H_
#define RAGTIME_ENGINE_MODEL_ITEMS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/item_masks.h"
#include "engine/model/model.h"

namespace ragtime {

// "sequence 2"
std::string SequenceName(int64_t index);

// Checks a tensor for each input, to run as one item. Its `name` is for errors, and may be empty.
absl::Status CheckItem(const Model& model, const Item& item, std::string_view name);

struct SequenceItems {
  std::vector<Item> items;
  std::vector<std::string> filled_in;  // The inputs that were left out.
  std::vector<ItemMasks> masks;        // For each item, or empty if no padding is left in any.
  // For each output, the shape that it would have had with the padding. Empty if none was cut.
  std::vector<Shape> min_shapes;
};

// `sequences` has a list for each of the model's inputs, which is empty if the input is left out.
// Sequences come without the batch axis. An input of rank 0 may have one value for all. The
// padding that masks mark at the sequences' ends is cut off.
absl::StatusOr<SequenceItems> ItemsFromSequences(const Model& model,
                                                 std::vector<std::vector<Tensor>> sequences);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_ITEMS_H_
