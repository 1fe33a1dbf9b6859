#include "engine/text/sparse_embedder.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"

namespace ragtime::text {
namespace {

// Returns whether the value, which may be null, is `other` and not `usual`.
bool IsOther(JsonValue value, const std::string& usual, const std::string& other) {
  const std::string given = value.StringOr(usual);
  if (given != usual && given != other) value.Expected(fmt::format("{:?} or {:?}", usual, other));
  return given == other;
}

}  // namespace

absl::StatusOr<SparseEmbedder> SparseEmbedder::Load(const ModelFolder& folder,
                                                    const Signature& signature) {
  SparseEmbedder embedder;
  bool is_masked_model = false;
  RAGTIME_RETURN_IF_ERROR(folder.ReadJson("config.json", [&](JsonValue config) {
    for (const JsonValue name : config["architectures"])
      is_masked_model |= name.String().ends_with("ForMaskedLM");
    if (is_masked_model) embedder.terms_ = config["vocab_size"].OptionalInt(1).value_or(0);
  }));
  for (int i = 0; i < std::ssize(signature.outputs) && is_masked_model; ++i) {
    const TensorSpec& spec = signature.outputs[i];
    const Shape shape = spec.SequenceShape();
    if (spec.dtype == DType::kFloat32 && shape.size() == 2 && shape[1] == embedder.terms_ &&
        spec.SequenceAxisWithinSequence() == 0 && spec.name != "last_hidden_state")
      embedder.output_ = i;
  }
  if (embedder.output_ < 0) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "the model gives no sparse embeddings: those need an architecture in config.json "
                 "that ends in \"ForMaskedLM\", and an output with FP32 logits for its vocab_size");
  }
  RAGTIME_RETURN_IF_ERROR(folder.ReadJson("1_SpladePooling/config.json", [&](JsonValue config) {
    embedder.sums_ = IsOther(config["pooling_strategy"], "max", "sum");
    embedder.takes_log_twice_ = IsOther(config["activation_function"], "relu", "log1p_relu");
  }));
  return embedder;
}

// The weight rises with the logit, so the engine can take the maximum first.
OutputRequest SparseEmbedder::output_request() const {
  return {output_, {sums_ ? Reduction::kNone : Reduction::kMax}, /*is_sent=*/false};
}

float SparseEmbedder::Weight(float logit) const {
  if (logit <= 0) return 0;
  return takes_log_twice_ ? std::log1p(std::log1p(logit)) : std::log1p(logit);
}

SparseEmbedding SparseEmbedder::Embed(const Tensor& result, int64_t tokens) const {
  // A model of fixed length has padding after the tokens.
  const int64_t rows = sums_ ? std::min(tokens, result.size() / terms_) : 1;
  SparseEmbedding embedding;
  for (int64_t term = 0; term < terms_; ++term) {
    double sum = 0;
    for (int64_t row = 0; row < rows; ++row)
      sum += Weight(result.data<float>()[row * terms_ + term]);
    if (sum == 0) continue;
    embedding.indices.push_back(term);
    embedding.values.push_back(static_cast<float>(sum));
  }
  embedding.indices.shrink_to_fit();
  embedding.values.shrink_to_fit();
  return embedding;
}

}  // namespace ragtime::text
