#ifndef RAGTIME_ENGINE_TEXT_TEXT_MODEL_H_
#define RAGTIME_ENGINE_TEXT_TEXT_MODEL_H_

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "engine/text/classifier.h"
#include "engine/text/embedder.h"
#include "engine/text/sparse_embedder.h"
#include "engine/text/text_rules.h"
#include "engine/text/token_inputs.h"
#include "engine/text/tokenizer/tokenizer.h"

namespace ragtime::text {

// `memory` pays for the tokenizer, and for what it takes to read it.
absl::StatusOr<std::unique_ptr<const Tokenizer>> LoadTokenizer(const std::filesystem::path& path,
                                                               bool lowercases, Charge& memory);

// All that a model's folder adds to its ONNX file, so that it can take texts. It is immutable and
// thread-safe.
struct TextModel {
  // Fails with NOT_FOUND if the folder has no tokenizer.json. The files of sentence-transformers
  // that it lacks are taken from `base_folder`, unless that is empty.
  static absl::StatusOr<std::shared_ptr<const TextModel>> Load(
      const std::filesystem::path& model_file, const std::filesystem::path& base_folder,
      const Model& model, const Settings& settings, const ModelFolder::Watch& watch);

  // What it takes to tokenize a batch.
  struct Cost {
    int64_t text_bytes = 0;     // The time is in proportion to this.
    int64_t kept_bytes = 0;     // For the tokens, and for the model's inputs.
    int64_t scratch_bytes = 0;  // This is freed once the last text is tokenized.
  };
  Cost CostOf(const TextBatch& batch) const;

  // A model that can do several of these is taken for the last.
  enum class Task {
    kNone,
    kSparseEmbedding,
    kEmbedding,
    kReranking,
    kClassification,
    kTokenClassification
  };
  Task task() const;

  // Returns a sentence for the log, such as "takes texts of up to 256 tokens, and gives ...".
  std::string ToString() const;

  std::unique_ptr<const Tokenizer> tokenizer;
  TextRules rules;
  TokenInputs inputs;
  // Each of these says why the model cannot do that, if it cannot.
  absl::StatusOr<Embedder> embedder;
  absl::StatusOr<SparseEmbedder> sparse_embedder;
  absl::StatusOr<Classifier> classifier;
  Charge memory;
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TEXT_MODEL_H_
