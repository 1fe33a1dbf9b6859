#ifndef SERVER_MODEL_INFER_H_
#define SERVER_MODEL_INFER_H_

#include <string>
#include <vector>

#include "engine/scheduler/job.h"
#include "inference/service.pb.h"
#include "server/repository.h"

namespace ragtime {

// One call of the Open Inference Protocol's ModelInfer, whose tensors run as one item.
class ModelInferCodec {
 public:
  using Message = inference::ModelInferRequest;
  using Reply = inference::ModelInferResponse;

  static absl::StatusOr<Served> Find(const Repository& repository, const Message& message) {
    return repository.Find(message.model_name(), message.model_version());
  }

  // Takes the message's data. The model must have loaded.
  absl::StatusOr<Request> Decode(const Served& served, Message& message);
  absl::StatusOr<Reply> Encode(const Served& served, const Results& results) const;

 private:
  absl::Status ChooseOutputs(const Signature& signature, const Message& message);

  std::string id_;
  std::vector<int> outputs_;
};

}  // namespace ragtime

#endif  // SERVER_MODEL_INFER_H_
