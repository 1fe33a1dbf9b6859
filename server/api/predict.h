#ifndef RAGTIME_SERVER_API_PREDICT_H_
#define RAGTIME_SERVER_API_PREDICT_H_

#include <string>
#include <vector>

#include "engine/model/padded_output.h"
#include "ragtime/v1/inference.pb.h"
#include "server/core/codec.h"

namespace ragtime {

// ragtime.v1.Inference/Predict
class PredictCodec : public Codec {
 public:
  Message& message() override { return message_; }
  const std::string& model() const override { return message_.model(); }
  const std::string& version() const override { return message_.version(); }

  absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) override;
  absl::StatusOr<std::unique_ptr<Message>> Encode(const Servable& servable, const Limits& limits,
                                                  Results results) const override;

 private:
  struct Chosen {
    OutputRequest wanted;
    TensorSpec spec;  // After the reduction.
    Tensor padding;
    bool mask;
  };

  absl::Status ChooseOutputs(const Signature& signature, const v1::RequestedOutput& requested);
  absl::Status Choose(const TensorSpec& spec, const OutputRequest& wanted, bool mask);
  Shape LeastShape(const TensorSpec& unreduced, const OutputRequest& wanted) const;
  std::string MaskOf(const PaddedOutput& padded, const TensorSpec& unreduced, int output) const;

  v1::PredictRequest message_;
  std::vector<Chosen> chosen_;
  std::vector<std::string> filled_in_;
  std::vector<ItemMasks> masks_;     // As in SequenceItems.
  std::vector<Shape> least_shapes_;  // Likewise.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_PREDICT_H_
