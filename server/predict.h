#ifndef SERVER_PREDICT_H_
#define SERVER_PREDICT_H_

#include <string>
#include <vector>

#include "engine/scheduler/job.h"
#include "ragtime/v1/inference.pb.h"
#include "server/repository.h"

namespace ragtime {

// One call of ragtime.v1.Inference/Predict: from its message to items, and from results to a reply.
class PredictCodec {
 public:
  using Message = v1::PredictRequest;
  using Reply = v1::PredictResponse;

  static absl::StatusOr<Served> Find(const Repository& repository, const Message& message) {
    return repository.Find(message.model(), message.version());
  }

  // Takes the message's data. The model must have loaded.
  absl::StatusOr<Request> Decode(const Served& served, Message& message);
  absl::StatusOr<Reply> Encode(const Served& served, Results results) const;

 private:
  struct Wanted {
    int output;
    Tensor padding;
    bool mask;
  };

  absl::Status ChooseOutputs(const Signature& signature, const v1::RequestedOutput& requested);

  std::vector<Wanted> wanted_;
  std::vector<std::string> filled_in_;
};

}  // namespace ragtime

#endif  // SERVER_PREDICT_H_
