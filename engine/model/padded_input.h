// Turns tensors that a client has padded into an item for each sequence, without the padding.

#ifndef RAGTIME_ENGINE_MODEL_PADDED_INPUT_H_
#define RAGTIME_ENGINE_MODEL_PADDED_INPUT_H_

#include <string_view>
#include <vector>

#include "engine/model/model.h"

namespace ragtime {

struct CutRows {
  std::vector<Item> items;
  // For each of the model's outputs, the least shape to pad an item's result to.
  std::vector<Shape> least_shapes;
};

// In both, `tensors` have their inputs' types and ranks, and their batch axes must agree.

// Cuts each row to one of the `lengths`, which `source` names. The axes of the outputs that are as
// long as the input keep its width.
absl::StatusOr<CutRows> CutToLengths(const Model& model, const Item& tensors, const Tensor& lengths,
                                     std::string_view source);

// Cuts each row where the mask says that it ends. The outputs keep the shapes that they would have
// had. There must be at least one row.
absl::StatusOr<CutRows> CutByMask(const Model& model, const Item& tensors, const Mask& mask);

// Grows `shapes`, one for each output, to what an item's results would have had with its padding.
void WidenToUncut(const Model& model, const Steps& steps, const Item& uncut,
                  std::vector<Shape>& shapes);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_PADDED_INPUT_H_
