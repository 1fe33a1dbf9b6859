#ifndef RAGTIME_ENGINE_TEXT_SPARSE_EMBEDDER_H_
#define RAGTIME_ENGINE_TEXT_SPARSE_EMBEDDER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/reduction.h"
#include "engine/text/model_folder.h"

namespace ragtime::text {

// The terms of a vocabulary that have a weight, in ascending order.
struct SparseEmbedding {
  std::vector<int64_t> indices;
  std::vector<float> values;
};

// SPLADE: turns a masked language model's logits into a weight for each term of its vocabulary.
// That is log(1 + relu(logit)), at its highest over the tokens. It is immutable and thread-safe.
class SparseEmbedder {
 public:
  // The pooling of a sentence-transformers SparseEncoder may sum instead, or take the log twice.
  static absl::StatusOr<SparseEmbedder> Load(const ModelFolder& folder, const Signature& signature);

  // The size of an embedding in which every term has a weight.
  int64_t most_bytes() const { return terms_ * int64_t{sizeof(int64_t) + sizeof(float)}; }

  // What a request must ask of the model.
  OutputRequest output_request() const;
  // `result` is that output, for a text of this many tokens.
  SparseEmbedding Embed(const Tensor& result, int64_t tokens) const;

 private:
  float Weight(float logit) const;

  int output_ = -1;
  int64_t terms_ = 0;
  bool sums_ = false;
  bool takes_log_twice_ = false;
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_SPARSE_EMBEDDER_H_
