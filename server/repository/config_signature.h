#ifndef RAGTIME_SERVER_REPOSITORY_CONFIG_SIGNATURE_H_
#define RAGTIME_SERVER_REPOSITORY_CONFIG_SIGNATURE_H_

#include <optional>
#include <vector>

#include "engine/model/model.h"
#include "engine/onnx/import.h"
#include "inference/config.pb.h"

namespace ragtime {

// A model's tensors as the Open Inference Protocol shows them. They are the model's own, unless a
// configuration narrows or reshapes them, leaves outputs out, or gives them a batch axis.
class ConfigSignature {
 public:
  // How the shapes that the configuration leaves out are completed.
  enum class Completion {
    kOwn,  // They are the model's.
    // As Triton does it. If all tensors start with an open size, that is a batch axis, which `dims`
    // leave out. A tensor that then has no `dims` gets an axis of size 1.
    kTriton,
  };

  // Fails if the configuration contradicts the model.
  static absl::StatusOr<ConfigSignature> Make(const Model& model, const OnnxInterface& file,
                                              const inference::ModelConfig& config,
                                              Completion completion);

  // The inputs are in the model's order. Batch and sequence axes are the model's too.
  const Signature& signature() const { return signature_; }
  // The model's number for one of the signature's outputs.
  int ModelOutput(int output) const { return outputs_[output].index; }

  // Whether the configuration itself has one, and so promises that rows are independent.
  bool has_max_batch_size() const { return max_batch_size_ > 0; }
  // How many inferences Triton counts for the tensors that CheckInputs gave.
  int64_t CountRows(const Item& tensors) const;

  // Checks a request's tensors, one for each input, and gives them the shapes that the model sees.
  // Optional inputs that are absent get their defaults. If the tensors are to be `cut` into
  // sequences, a model for a batch of one takes any number.
  absl::StatusOr<Item> CheckInputs(Item tensors, bool cut) const;

  // The result of a batch of one, with the batch axis put back if the model dropped it, as a
  // Squeeze without axes does.
  Tensor RestoreBatchAxis(int output, const Tensor& result) const;
  // The shape that clients see, for an output to which the model gave this one.
  absl::StatusOr<Shape> ShownShape(int output, const Shape& shape) const;

  // Lists all the inputs and outputs in `config`.
  void Complete(inference::ModelConfig& config) const;

 private:
  struct Link {
    int index;                     // Among the model's inputs or outputs.
    std::optional<Shape> reshape;  // The shape that the model sees, if that is another.
    // Whether the configuration does not spell that reshape out. A result of another rank is then
    // shown as it is.
    bool implied = false;
  };

  // `Entry` is one of the configuration's inputs or outputs, which is made to describe `spec`.
  template <typename Entry>
  absl::Status Apply(const Entry& entry, TensorSpec& spec, Link& link) const;
  absl::Status AddInput(const TensorSpec& own, const inference::ModelInput& entry);
  absl::Status CheckInput(size_t input, bool cut, Tensor& tensor) const;

  Completion completion_ = Completion::kOwn;
  int64_t max_batch_size_ = 0;  // The configuration's.
  bool batched_ = false;        // Whether `dims` leave the first axis out.
  Signature signature_;
  std::vector<Link> inputs_;
  std::vector<Link> outputs_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_CONFIG_SIGNATURE_H_
