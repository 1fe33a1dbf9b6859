#ifndef RAGTIME_ENGINE_GENERATION_GENERATOR_H_
#define RAGTIME_ENGINE_GENERATION_GENERATOR_H_

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "engine/decoder/decoder.h"
#include "engine/generation/config.h"
#include "engine/text/chat/chat_format.h"
#include "engine/text/text_model.h"

namespace ragtime {

// All that a model needs to generate. It is immutable and thread-safe.
struct Generator {
  struct Source {
    std::filesystem::path decoder_file;
    const Graph& decoder_graph;
    // The model that is served under the same name: the decoder as its file has it, or its encoder.
    std::shared_ptr<const Model> model;
    bool is_encoder;
    std::shared_ptr<const text::TextModel> text;  // That model's, or null.
    const Settings& settings;
    const Target& host;
    const WeightStore::Weights& weights;  // The plans share whichever of these they need.
    text::ModelFolder::Watch watch;
  };

  static absl::StatusOr<std::shared_ptr<const Generator>> Load(const Source& source);

  // Returns a sentence for the log, such as "generates, in a context of 8192 tokens, ...".
  std::string ToString() const;
  int64_t weight_bytes() const;

  bool takes_features() const { return encoder != nullptr && encoder_text == nullptr; }

  std::shared_ptr<const Decoder> decoder;
  std::shared_ptr<const Model> encoder;                 // It may be null.
  std::shared_ptr<const text::TextModel> encoder_text;  // It is set if the encoder takes tokens.
  GenerationConfig config;
  // Each of these says why the model lacks it, if it does.
  absl::StatusOr<std::shared_ptr<const text::Tokenizer>> tokenizer;
  absl::StatusOr<text::ChatFormat> chat;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GENERATION_GENERATOR_H_
