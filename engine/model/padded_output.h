#ifndef RAGTIME_ENGINE_MODEL_PADDED_OUTPUT_H_
#define RAGTIME_ENGINE_MODEL_PADDED_OUTPUT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/signature.h"

namespace ragtime {

// Joins the results of a request's N items, for one output, into one padded tensor. The tensor's
// size is known before it is written, so a caller can refuse one that is too large.
class PaddedOutput {
 public:
  struct Options {
    // Whether the tensor is [N, ...]. Otherwise, N stands where the model has its batch axis.
    bool batch_first = true;
    // Each result is padded to at least this shape. It is ignored unless it has the results' rank.
    Shape min_shape;
  };

  // `results` holds what the model returned for each item.
  static absl::StatusOr<PaddedOutput> Of(const TensorSpec& spec, std::vector<Tensor> results,
                                         const Options& options);
  // The result of a batch that ran as one item, as it is. It has no padding and no mask.
  static PaddedOutput OfWholeBatch(Tensor result);

  const Shape& shape() const { return shape_; }
  int64_t byte_size() const { return CountElements(shape_) * ElementBytes(sequences_[0].dtype()); }

  // Each item's result, without the batch axis.
  const std::vector<Tensor>& sequences() const { return sequences_; }
  // The axis of those results along which the mask runs, if the output has one.
  std::optional<int> sequence_axis() const { return sequence_axis_; }

  // Fills `to` with the tensor's bytes, from `offset` on. `padding` is a scalar of the output's
  // type.
  void WriteValues(const Tensor& padding, int64_t offset, absl::Span<std::byte> to) const;
  // Returns all those bytes.
  std::string Values(const Tensor& padding) const;

  // There must be a sequence axis.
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
