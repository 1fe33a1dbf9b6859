// Turns tensors that a client has padded into an item for each sequence, without the padding.

#ifndef RAGTIME_ENGINE_MODEL_PADDED_INPUT_H_
#define RAGTIME_ENGINE_MODEL_PADDED_INPUT_H_

#include <string_view>
#include <vector>

#include "engine/model/model.h"

namespace ragtime {

struct CutRows {
  std::vector<Item> items;
  // For each of the model's outputs, the shape to which an item's result is padded at least.
  std::vector<Shape> min_shapes;
};

// For the next two functions, `tensors` must have the types and ranks of the model's inputs. Both
// fail if the tensors differ in their number of rows.

// Cuts each row to its entry in `lengths`. `source` is that input's name, for errors. An output
// axis that is always as long as the sequence is padded back to the width that was sent.
absl::StatusOr<CutRows> CutToLengths(const Model& model, const Item& tensors, const Tensor& lengths,
                                     std::string_view source);

// Cuts each row after the last real step of its mask. The outputs are padded back to the shapes
// that the uncut rows would have given. There must be at least one row.
absl::StatusOr<CutRows> CutByMask(const Model& model, const Item& tensors, const Mask& mask);

// Grows `shapes` to those that the model would give for the item `uncut`, which still has its
// padding. `shapes` has an entry for each output, or is empty at first.
void WidenToUncut(const Model& model, const SequenceAxes& axes, const Item& uncut,
                  std::vector<Shape>& shapes);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_PADDED_INPUT_H_
