#ifndef RAGTIME_SERVER_API_MODEL_INFER_H_
#define RAGTIME_SERVER_API_MODEL_INFER_H_

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "inference/service.pb.h"
#include "server/api/batch_split.h"
#include "server/api/classification.h"
#include "server/core/codec.h"

namespace ragtime {

// The Open Inference Protocol's ModelInfer. Decode reads the tensors, checks them against the
// model's configuration, and has a BatchSplit divide them into items. Encode has the same
// BatchSplit join the results.
class ModelInferCodec : public Codec {
 public:
  Message* message() override { return &message_; }
  const std::string& model() const override { return message_.model_name(); }
  absl::StatusOr<Chunk> ReadChunk() const override;
  absl::StatusOr<std::shared_ptr<const Servable>> FindModel(
      const Repository& repository) const override {
    return repository.Find(model(), message_.model_version());
  }

  absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) override;
  int64_t CountInferences(const Request& request) const override;
  bool ReadsResults() const override;
  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& limits,
                               Results results) const override;

 protected:
  using Contents = std::variant<TensorBytes, Classes>;

  static Reply RawBytes(Contents contents);
  // Puts the reply's parts together. There are contents for each of the response's outputs.
  virtual Reply Write(const inference::ModelInferResponse& response,
                      std::vector<Contents> contents) const;

  inference::ModelInferRequest message_;  // After Decode, it holds only the request's id.

 private:
  // An output whose values, or mask, or both, go into the reply.
  struct SelectedOutput {
    int output;  // Its index in signature().
    bool sends_values = false;
    bool sends_mask = false;
    Tensor padding;                  // A scalar, if the values may need padding.
    bool has_padding_value = false;  // Whether the request gave that scalar.
    uint64_t classes = 0;  // If it is not 0, this many classes take the place of the values.
  };

  const Signature& signature() const { return config_signature_->signature(); }

  // Sets `config_signature_` to the first of the servable's two signatures that the tensors fit,
  // and returns the tensors as the model sees them.
  absl::StatusOr<Item> MatchSignature(const Servable& servable, Item tensors, bool cuts_rows);

  // These fill `selected_`. A request that names no output gets all but the state.
  absl::Status SelectOutputs(const inference::ModelInferRequest& message);
  absl::Status SelectByName(const std::string& name, std::optional<double> padding_value);
  absl::Status SelectValues(int output, const std::string& name,
                            std::optional<double> padding_value);
  absl::Status SelectMask(const std::string& mask_name);
  absl::Status SelectClasses(const std::string& name, uint64_t count);
  void SelectAllMasks();
  SelectedOutput& FindOrAddSelected(int output);

  // Describes the output in `response`, and appends its contents to `contents`.
  absl::Status AddOutput(const Servable& servable, const SelectedOutput& selected,
                         std::vector<Tensor> results, inference::ModelInferResponse& response,
                         std::vector<Contents>& contents) const;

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
