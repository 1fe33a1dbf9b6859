// How a ModelInfer's tensors are divided into items, and how their results are joined again.

#ifndef RAGTIME_SERVER_API_BATCH_SPLIT_H_
#define RAGTIME_SERVER_API_BATCH_SPLIT_H_

#include <vector>

#include "engine/model/model.h"
#include "engine/model/padded_output.h"

namespace ragtime {

inline constexpr std::string_view kLengthsInput = "ragtime.lengths";

struct BatchSplit {
  enum Kind {
    kWhole,    // One item.
    kRows,     // One for each row, with a max_batch_size and a model that allows it.
    kMask,     // One for each row, cut where the mask that lengths_from names ends.
    kLengths,  // One for each row, cut to the request's kLengthsInput.
  };

  // `tensors` have passed ConfigSignature::CheckInputs. `lengths` may be absent.
  static absl::StatusOr<BatchSplit> Make(const Model& model, Item tensors, const Tensor& lengths,
                                         bool has_max_batch_size, int64_t max_items);

  // For any kind but kWhole. Only with kLengths does a reply differ in shape from that of one item.
  PaddedOutput::Options Padding(int output) const {
    return {.batch_first = kind == kLengths,
            .least = kind == kRows ? Shape() : least_shapes[output]};
  }

  Kind kind = kWhole;
  std::vector<Item> items;
  std::vector<Shape> least_shapes;  // For each of the model's outputs, if rows were cut.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_BATCH_SPLIT_H_
