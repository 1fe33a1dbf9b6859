#ifndef RAGTIME_ENGINE_TEXT_EMBEDDER_H_
#define RAGTIME_ENGINE_TEXT_EMBEDDER_H_

#include <optional>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "engine/text/dense_layer.h"
#include "engine/text/model_folder.h"
#include "engine/text/pooling.h"
#include "engine/text/text_batch.h"

namespace ragtime::text {

// Returns the output that has a vector for each token.
absl::StatusOr<int> FindTokenVectors(const Signature& signature);

// What a request may change about its vectors.
struct EmbeddingOptions {
  std::optional<bool> normalizes;
  std::optional<int64_t> dimensions;  // Only this many are kept, before any normalising.
};

// A row-major matrix, with a row for each text.
struct Embeddings {
  absl::Span<const float> Row(int64_t text) const {
    return {&values[text * width], static_cast<size_t>(width)};
  }
  int64_t byte_size() const { return std::ssize(values) * int64_t{sizeof(float)}; }

  int64_t width;
  std::vector<float> values;
};

// Turns a model's results into one vector for each text, with the modules that
// sentence-transformers would run after the transformer. It is immutable and thread-safe.
class Embedder {
 public:
  // Fails, naming the setting, if nothing says how to pool.
  static absl::StatusOr<Embedder> Load(const ModelFolder& folder, const Model& model,
                                       const Settings& settings);

  int64_t width() const { return kept_width_; }
  // Returns, for example, "mean, dense, normalize".
  std::string ToString() const;

  absl::Status Check(const EmbeddingOptions& options) const;
  // What a request must ask of the model.
  OutputRequest output_request() const;
  // `results` has that output for each text of the batch.
  Embeddings Embed(const TextBatch& batch, const std::vector<Tensor>& results,
                   const EmbeddingOptions& options) const;

 private:
  struct Normalization {};
  using Module = std::variant<DenseLayer, Normalization>;

  absl::Status ReadPooling(const ModelFolder& folder, const std::filesystem::path& module);
  absl::Status ChooseOutput(const Signature& signature, const Settings& settings);
  // Returns kNone if the engine has no such reduction, so that Embed must pool.
  Reduction::Kind reduction() const;

  int output_ = 0;
  int64_t output_width_ = 0;
  std::vector<Pooling> modes_;  // Their results are concatenated. It is empty if the graph pools.
  bool includes_prompt_ = true;
  std::vector<Module> modules_;  // These lack the last Normalize, which requests may turn off.
  bool normalizes_ = false;
  int64_t full_width_ = 0;  // After the modules.
  int64_t kept_width_ = 0;  // After the folder's truncate_dim.
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_EMBEDDER_H_
