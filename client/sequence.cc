#include "client/sequence.h"

#include <algorithm>
#include <random>

#include "base/status.h"

namespace ragtime::client {

Sequence::Sequence(Client client, std::string model, std::string version, std::string id)
    : client_(std::move(client)),
      model_(std::move(model)),
      version_(std::move(version)),
      id_(std::move(id)),
      closing_(NewChunk()) {
  if (!id_.empty()) return;
  // A number suits a model that takes the id as an input, too.
  std::random_device random;
  id_ = std::to_string(std::uniform_int_distribution<int64_t>(1, INT64_MAX)(random));
}

Sequence::~Sequence() { Close().IgnoreError(); }

absl::StatusOr<Prediction> Sequence::Close() {
  if (chunks_ == 0) has_ended_ = true;
  if (has_ended_) return Prediction(v1::PredictResponse());
  return Send(closing_, /*is_last=*/true);
}

absl::StatusOr<Prediction> Sequence::Send(Request chunk, bool is_last) {
  if (has_ended_) return absl::FailedPreconditionError("the sequence has ended");
  if (chunk.message().model() != model_ || chunk.message().version() != version_) {
    return Invalid("the chunk is for another model or version than its sequence");
  }
  if (servers_.empty()) {
    RAGTIME_ASSIGN_OR_RETURN(servers_, client_.Replicas());
    std::ranges::shuffle(servers_, std::random_device());
  }
  chunk.SetChunk(id_, chunks_ + 1, is_last);
  absl::StatusOr<Prediction> prediction = servers_.back().Predict(chunk);
  while (chunks_ == 0 && absl::IsUnavailable(prediction.status())) {
    servers_.pop_back();
    if (servers_.empty()) break;
    prediction = servers_.back().Predict(chunk);
  }
  if (!prediction.ok()) return prediction;

  ++chunks_;
  has_ended_ = is_last;
  closing_ = NewChunk().SetPriority(chunk.message().priority());
  for (const v1::RequestedOutput& output : chunk.message().outputs()) {
    closing_.Want(output.name(), output.padding_value(), !output.omit_mask())
        .Reduce(output.name(), output.reduction(), output.normalize());
  }
  return prediction;
}

}  // namespace ragtime::client
