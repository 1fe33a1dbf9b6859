#ifndef RAGTIME_SERVER_API_MODEL_INFER_H_
#define RAGTIME_SERVER_API_MODEL_INFER_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "inference/service.pb.h"
#include "server/api/batch_split.h"
#include "server/core/codec.h"

namespace ragtime {

// The Open Inference Protocol's ModelInfer. Decode reads the tensors, checks them against the
// model's configuration, and has a BatchSplit divide them into items. Encode has the same
// BatchSplit join the results.
class ModelInferCodec : public Codec {
 public:
  Message& message() override { return message_; }
  const std::string& model() const override { return message_.model_name(); }
  const std::string& version() const override { return message_.model_version(); }

  absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) override;
  int64_t CountInferences(const Request& request) const override;
  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& limits,
                               Results results) const override;

 protected:
  inference::ModelInferRequest message_;  // After Decode, it holds only the request's id.

 private:
  // An output whose values, or mask, or both, go into the reply.
  struct SelectedOutput {
    int output;  // Its index in signature().
    bool sends_values = false;
    bool sends_mask = false;
    Tensor padding;                  // A scalar, if the values may need padding.
    bool has_padding_value = false;  // Whether the request gave that scalar.
  };

  const Signature& signature() const { return config_signature_->signature(); }

  // Sets `config_signature_` to the first of the servable's two signatures that the tensors fit,
  // and returns the tensors as the model sees them.
  absl::StatusOr<Item> MatchSignature(const Servable& servable, Item tensors, bool cuts_rows);

  // These fill `selected_`. A request that names no output gets all of them.
  absl::Status SelectOutputs(const inference::ModelInferRequest& message);
  absl::Status SelectByName(const std::string& name, std::optional<double> padding_value);
  absl::Status SelectValues(int output, const std::string& name,
                            std::optional<double> padding_value);
  absl::Status SelectMask(const std::string& mask_name);
  void SelectAllMasks();
  SelectedOutput& FindOrAddSelected(int output);

  // Describes the output in `response`, and appends its raw contents to `contents`.
  absl::Status AddOutput(const SelectedOutput& selected, std::vector<Tensor> results,
                         inference::ModelInferResponse& response,
                         std::vector<Reply>& contents) const;

  // It belongs to the Servable, which outlives this codec.
  const ConfigSignature* config_signature_ = nullptr;
  std::unique_ptr<BatchSplit> split_;
  std::vector<SelectedOutput> selected_;
};

// One request of a ModelStreamInfer. Its reply wraps that of a ModelInfer, or holds the error.
class StreamInferCodec : public ModelInferCodec {
 public:
  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& limits,
                               Results results) const override;
  std::optional<Reply> EncodeFailure(const absl::Status& failure) const override;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_MODEL_INFER_H_
