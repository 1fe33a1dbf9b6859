#ifndef RAGTIME_SERVER_API_MODEL_INFER_H_
#define RAGTIME_SERVER_API_MODEL_INFER_H_

#include <string>
#include <vector>

#include "inference/service.pb.h"
#include "server/api/batch_split.h"
#include "server/core/codec.h"

namespace ragtime {

// The Open Inference Protocol's ModelInfer.
class ModelInferCodec : public Codec {
 public:
  Message& message() override { return message_; }
  const std::string& model() const override { return message_.model_name(); }
  const std::string& version() const override { return message_.model_version(); }

  absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) override;
  int64_t CountInferences(const Request& request) const override;
  absl::StatusOr<std::unique_ptr<Message>> Encode(const Servable& servable, const Limits& limits,
                                                  Results results) const override;

 protected:
  absl::Status Fill(const Servable& servable, const Limits& limits, Results results,
                    inference::ModelInferResponse& reply) const;

  inference::ModelInferRequest message_;  // Once decoded, only its id.

 private:
  // One of the ConfigSignature's outputs.
  struct Chosen {
    int output;
    bool values = false;
    bool mask = false;
    Tensor padding;
    bool padding_was_asked_for = false;
  };

  absl::Status DecodeInputs(const Servable& servable, const Limits& limits,
                            inference::ModelInferRequest& message);
  // Chooses the ConfigSignature, and gives the tensors as the model sees them.
  absl::StatusOr<Item> CheckInputs(const Servable& servable, Item tensors, bool cut);
  absl::Status ChooseOutputs(const Signature& signature,
                             const inference::ModelInferRequest& message);
  absl::Status Choose(const Signature& signature, const std::string& name,
                      std::optional<double> padding_value);
  absl::Status AddOutput(const Limits& limits, const Chosen& chosen, std::vector<Tensor> results,
                         inference::ModelInferResponse& reply) const;

  const ConfigSignature* config_signature_ =
      nullptr;        // One of the Servable's, which outlives this codec.
  int64_t rows_ = 1;  // Of the batch, if the configuration has one.
  BatchSplit split_;
  std::vector<Chosen> chosen_;
};

// One request of a ModelStreamInfer.
class StreamInferCodec : public ModelInferCodec {
 public:
  absl::StatusOr<std::unique_ptr<Message>> Encode(const Servable& servable, const Limits& limits,
                                                  Results results) const override;
  std::unique_ptr<Message> EncodeFailure(const absl::Status& failure) const override;

 private:
  std::unique_ptr<inference::ModelStreamInferResponse> NewReply() const;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_MODEL_INFER_H_
