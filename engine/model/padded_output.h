#ifndef ENGINE_MODEL_PADDED_OUTPUT_H_
#define ENGINE_MODEL_PADDED_OUTPUT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/signature.h"

namespace ragtime {

// One output of a request of N sequences, as [N, ...]. Its size is known before it is written.
class PaddedOutput {
 public:
  // `results` holds what the model returned for each item.
  static absl::StatusOr<PaddedOutput> Of(const Port& port, std::vector<Tensor> results);

  const Shape& shape() const { return shape_; }
  int64_t byte_size() const { return CountElements(shape_) * ElementBytes(sequences_[0].dtype()); }
  // Each item's result, without the batch axis.
  const std::vector<Tensor>& sequences() const { return sequences_; }
  // The axis of shape() that the mask is for, if the output has one.
  std::optional<int> sequence_axis() const { return sequence_axis_; }

  // `padding` is a scalar of the output's type.
  std::string Values(const Tensor& padding) const;
  // [N, longest] bools. There must be a sequence axis.
  std::string Mask() const;
  int64_t mask_size() const { return shape_[0] * shape_[*sequence_axis_]; }

 private:
  PaddedOutput() = default;

  std::vector<Tensor> sequences_;
  Shape shape_;
  std::optional<int> sequence_axis_;
};

}  // namespace ragtime

#endif  // ENGINE_MODEL_PADDED_OUTPUT_H_
