#ifndef RAGTIME_SERVER_API_PREDICT_H_
#define RAGTIME_SERVER_API_PREDICT_H_

#include <string>
#include <vector>

#include "engine/model/padded_output.h"
#include "ragtime/v1/inference.pb.h"
#include "server/api/predict_gradient.h"
#include "server/api/predict_texts.h"
#include "server/api/tensor_bytes.h"
#include "server/core/codec.h"

namespace ragtime {

// Ragtime's own RPC, ragtime.v1.Inference/Predict. Each sequence or text of a request becomes an
// item.
class PredictCodec : public Codec {
 public:
  Message* message() override { return &message_; }
  const std::string& model() const override { return message_.model(); }
  absl::StatusOr<Chunk> ReadChunk() const override;
  absl::StatusOr<std::shared_ptr<const Servable>> FindModel(
      const Repository& repository) const override {
    return repository.Find(model(), message_.version());
  }

  absl::StatusOr<std::optional<Derivation>> FindDerivation(const Servable& servable) override;
  text::TextBatch* texts() override;
  int64_t AddedBytes(const Servable& servable, const Limits& limits) const override;
  absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) override;
  bool NextRound(const Results& results, Request& request) override {
    return gradient_->NextRound(results, request);
  }
  bool TakesRounds() const override { return gradient_ && gradient_->integrates(); }
  bool ReadsResults() const override { return texts_.has_value(); }
  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& limits,
                               Results results) const override;

 protected:
  struct OutputData {
    v1::Output description;  // It lacks the values and the mask.
    TensorBytes values;
    std::optional<TensorBytes> mask;
  };

  // Puts the reply's parts together. `response` has all but the outputs.
  virtual Reply Write(const v1::PredictResponse& response, std::vector<OutputData> outputs) const;

  v1::PredictRequest message_;

 private:
  struct SelectedOutput {
    OutputRequest output_request;
    TensorSpec spec;  // The output as it is after the reduction.
    Tensor padding;   // A scalar.
    bool sends_mask;
  };

  const std::shared_ptr<const Model>& ModelOf(const Servable& servable) const {
    return derived_ != nullptr ? derived_ : servable.model;
  }
  absl::StatusOr<SequenceItems> DecodeItems(const Servable& servable, const Limits& limits,
                                            v1::PredictRequest& message);
  absl::Status SelectOutputs(const Servable& servable, const v1::RequestedOutput& requested);
  absl::Status Select(const TensorSpec& spec, const OutputRequest& output_request, bool mask);
  // Returns the shape to which the output's results are padded at least, after their reduction.
  Shape MinShape(const TensorSpec& unreduced, const OutputRequest& output_request) const;
  // The mask is false after each sequence's end, and at any padding that could not be cut off.
  TensorBytes MaskOf(const PaddedOutput& padded, const TensorSpec& unreduced, int output) const;
  void AddAttributions(const Servable& servable, const Results& results,
                       v1::PredictResponse& response) const;
  absl::StatusOr<OutputData> DataOf(const Signature& signature, const SelectedOutput& selected,
                                    std::vector<Tensor> results) const;

  std::optional<PredictTexts> texts_;
  std::optional<PredictGradient> gradient_;
  std::vector<int> sparse_inputs_;  // It is empty unless the request keeps some inputs sparse.
  std::vector<SelectedOutput> selected_;
  // These three are kept from the request's SequenceItems, for the reply.
  std::vector<std::string> filled_in_;
  std::vector<ItemMasks> masks_;
  std::vector<Shape> min_shapes_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_PREDICT_H_
