#ifndef RAGTIME_ENGINE_MODEL_PADDED_OUTPUT_H_
#define RAGTIME_ENGINE_MODEL_PADDED_OUTPUT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/signature.h"

namespace ragtime {

// One output of a request of N sequences, as one tensor. Its size is known before it is written.
class PaddedOutput {
 public:
  struct Options {
    // As [N, ...], or else with N where the model has its batch axis.
    bool batch_first = true;
    // Results are padded to this shape at least, if it has their rank.
    Shape least;
  };

  // `results` holds what the model returned for each item.
  static absl::StatusOr<PaddedOutput> Of(const TensorSpec& spec, std::vector<Tensor> results,
                                         const Options& options);

  const Shape& shape() const { return shape_; }
  int64_t byte_size() const { return CountElements(shape_) * ElementBytes(sequences_[0].dtype()); }

  // Each item's result, without the batch axis.
  const std::vector<Tensor>& sequences() const { return sequences_; }
  // The axis of theirs that the mask is for, if the output has one.
  std::optional<int> sequence_axis() const { return sequence_axis_; }

  // `padding` is a scalar of the output's type.
  std::string Values(const Tensor& padding) const;

  // [N, longest] bools. There must be a sequence axis.
  std::string Mask() const;
  Shape mask_shape() const { return {std::ssize(sequences_), longest_}; }

 private:
  PaddedOutput() = default;

  std::vector<Tensor> sequences_;
  Shape shape_;
  int batch_axis_ = 0;
  std::optional<int> sequence_axis_;
  int64_t longest_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_PADDED_OUTPUT_H_
