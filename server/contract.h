#ifndef RAGTIME_SERVER_CONTRACT_H_
#define RAGTIME_SERVER_CONTRACT_H_

#include <optional>
#include <vector>

#include "engine/model/model.h"
#include "inference/config.pb.h"

namespace ragtime {

// A model's tensors as the Open Inference Protocol shows them. They are the model's own, unless a
// configuration narrows or reshapes them, leaves outputs out, or makes each row an item.
class Contract {
 public:
  // Fails if the configuration contradicts the model.
  static absl::StatusOr<Contract> Make(const Signature& model,
                                       const inference::ModelConfig& config);

  // The inputs are in the model's order.
  const Signature& signature() const { return signature_; }
  // The model's number for one of the signature's outputs.
  int ModelOutput(int output) const { return outputs_[output].index; }

  bool has_max_batch_size() const { return max_batch_size_ > 0; }

  // Checks a request's tensors, one for each input, and gives them the shapes that the model sees.
  // If they are to be `cut` into sequences, a model for a batch of one takes any number.
  absl::StatusOr<Item> Admit(Item tensors, bool cut) const;

  // The shape that clients see, for an output to which the model gave this one.
  absl::StatusOr<Shape> ShownShape(int output, const Shape& shape) const;

  // Lists all the inputs and outputs in `config`.
  void Complete(inference::ModelConfig& config) const;

 private:
  struct Link {
    int index;                     // Among the model's inputs or outputs.
    std::optional<Shape> reshape;  // The shape that the model sees, if that is another.
  };

  // `Entry` is one of the configuration's inputs or outputs, which is made to describe `port`.
  template <typename Entry>
  absl::Status Apply(const Entry& entry, Port& port, Link& link) const;

  int64_t max_batch_size_ = 0;
  Signature signature_;
  std::vector<Link> inputs_;
  std::vector<Link> outputs_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CONTRACT_H_
