// Turns tensors that a client has padded into an item for each sequence, without the padding.

#ifndef RAGTIME_ENGINE_MODEL_PADDED_INPUT_H_
#define RAGTIME_ENGINE_MODEL_PADDED_INPUT_H_

#include <string_view>
#include <vector>

#include "engine/model/model.h"

namespace ragtime {

// Where each row of a mask ends: after its last element that is not 0. A row that has none stays
// whole, since a model may well need a step to give any answer.
absl::StatusOr<Tensor> LengthsFromMask(const Port& port, const Tensor& mask);

class PaddedInput {
 public:
  // `tensors` have their inputs' types and ranks. Those with a batch axis must have a row for each
  // of the `lengths`, and those with a sequence axis one width. `source` names the lengths.
  static absl::StatusOr<PaddedInput> Of(const Model& model, Item tensors, Tensor lengths,
                                        std::string_view source);

  absl::StatusOr<std::vector<Item>> Items() const;

  // For each of the model's outputs, the least shape to pad an item's result to. Axes that are as
  // long as the input keep its width. With `all_axes`, so do those that follow it in another way.
  std::vector<Shape> LeastShapes(bool all_axes) const;

 private:
  PaddedInput(const Model& model, Item tensors, Tensor lengths)
      : model_(model), tensors_(std::move(tensors)), lengths_(std::move(lengths)) {}

  Shape ItemShape(int input, int64_t length) const;

  const Model& model_;
  Item tensors_;
  Tensor lengths_;
  int64_t width_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_PADDED_INPUT_H_
