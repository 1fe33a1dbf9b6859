#ifndef RAGTIME_SERVER_REPOSITORY_CONFIG_SIGNATURE_H_
#define RAGTIME_SERVER_REPOSITORY_CONFIG_SIGNATURE_H_

#include <optional>
#include <vector>

#include "engine/model/model.h"
#include "engine/onnx/import.h"
#include "inference/config.pb.h"

namespace ragtime {

std::optional<DType> DTypeOfConfig(inference::DataType type);

// A model's tensors as the Open Inference Protocol shows them. They are the model's own, unless a
// configuration narrows or reshapes them, leaves outputs out, or gives them a batch axis.
class ConfigSignature {
 public:
  // How the shapes that the configuration leaves out are completed.
  enum class Completion {
    kOwn,  // They are the model's own shapes.
    // They are completed as in Triton. If all tensors start with a dynamic size, that is a batch
    // axis, which `dims` leave out. A tensor that then has no `dims` gets an axis of size 1.
    kTriton,
  };

  // Fails if the configuration contradicts the model.
  static absl::StatusOr<ConfigSignature> Make(const Model& model, const OnnxInterface& file,
                                              const inference::ModelConfig& config,
                                              Completion completion);

  // The inputs are in the model's order. Batch and sequence axes are the model's too.
  const Signature& signature() const { return signature_; }
  // Returns the index, among the model's outputs, of one of the signature's outputs.
  int ModelOutput(int output) const { return outputs_[output].index; }

  // Return the model's shape for a tensor, if clients see another.
  const std::optional<Shape>& ReshapeOfInput(int input) const { return inputs_[input].reshape; }
  const std::optional<Shape>& ReshapeOfOutput(int output) const { return outputs_[output].reshape; }

  // Whether the configuration itself sets max_batch_size, and so promises that rows are
  // independent.
  bool has_max_batch_size() const { return max_batch_size_ > 0; }
  // Whether clients see a batch axis, be it from the configuration or from its completion.
  bool is_batched() const { return batched_; }
  // How many inferences Triton counts for the tensors that CheckInputs gave.
  int64_t CountRows(const Item& tensors) const;

  // Checks a request's tensors, one for each input, and gives them the shapes that the model sees.
  // Optional inputs that are absent get their defaults. `cuts_rows` says that each row will be
  // an item of its own, so a model with a fixed batch size of 1 accepts any number of rows.
  absl::StatusOr<Item> CheckInputs(Item tensors, bool cuts_rows) const;

  // Returns the result of a batch of one, with the batch axis put back if the model dropped it, as
  // a Squeeze without axes does.
  Tensor RestoreBatchAxis(int output, const Tensor& result) const;
  // Applies the configuration's `reshape` to the shape of a result, and returns what clients see.
  absl::StatusOr<Shape> ShownShape(int output, const Shape& shape) const;

  // Lists all the inputs and outputs in `config`.
  void Complete(inference::ModelConfig& config) const;

 private:
  // How one of the signature's tensors relates to the model's own tensor.
  struct Mapping {
    int index;                     // Among the model's inputs or outputs.
    std::optional<Shape> reshape;  // The model's shape, if clients see a different one.
    // True if Triton's conventions imply the reshape, and the configuration does not state it. A
    // result of another rank is then shown as it is.
    bool reshape_is_implied = false;
  };

  // `entry` is one of the configuration's inputs or outputs, and `spec` starts as the model's
  // tensor. This checks that they agree, and changes `spec` into what clients see.
  template <typename Entry>
  absl::Status ApplyEntry(const Entry& entry, TensorSpec& spec, Mapping& mapping) const;
  absl::Status AddInput(const TensorSpec& own, const inference::ModelInput& entry);
  absl::Status CheckInput(size_t input, bool cuts_rows, Tensor& tensor) const;

  Completion completion_ = Completion::kOwn;
  int64_t max_batch_size_ = 0;  // As the configuration gives it.
  bool batched_ = false;        // Whether `dims` leave the first axis out.
  Signature signature_;
  std::vector<Mapping> inputs_;
  std::vector<Mapping> outputs_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_CONFIG_SIGNATURE_H_
