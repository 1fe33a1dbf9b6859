#ifndef RAGTIME_SERVER_MODEL_INFER_H_
#define RAGTIME_SERVER_MODEL_INFER_H_

#include <string>
#include <vector>

#include "inference/service.pb.h"
#include "server/codec.h"

namespace ragtime {

// The Open Inference Protocol's ModelInfer.
class ModelInferCodec : public Codec {
 public:
  Message& message() override { return message_; }
  const std::string& model() const override { return message_.model_name(); }
  const std::string& version() const override { return message_.model_version(); }

  absl::StatusOr<Request> Decode(const Served& served, const Limits& limits) override;
  absl::StatusOr<std::unique_ptr<Message>> Encode(const Served& served, const Limits& limits,
                                                  Results results) const override;

 protected:
  absl::Status Fill(const Served& served, const Limits& limits, Results results,
                    inference::ModelInferResponse& reply) const;

  inference::ModelInferRequest message_;  // Once decoded, only its id.

 private:
  absl::Status ChooseOutputs(const Signature& signature,
                             const inference::ModelInferRequest& message);

  std::vector<int> outputs_;  // As the contract numbers them.
};

// One request of a ModelStreamInfer.
class StreamInferCodec : public ModelInferCodec {
 public:
  absl::StatusOr<std::unique_ptr<Message>> Encode(const Served& served, const Limits& limits,
                                                  Results results) const override;
  std::unique_ptr<Message> EncodeFailure(const absl::Status& failure) const override;

 private:
  std::unique_ptr<inference::ModelStreamInferResponse> NewReply() const;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_MODEL_INFER_H_
