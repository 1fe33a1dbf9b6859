// Makes the prompt for what a request brings.

#ifndef RAGTIME_ENGINE_GENERATION_PROMPTS_H_
#define RAGTIME_ENGINE_GENERATION_PROMPTS_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/generation/generation.h"

namespace ragtime {

// It has one of its first four members.
struct PromptInput {
  // Returns the bytes of its texts, in proportion to which tokenizing takes time and memory.
  int64_t text_bytes() const;

  std::optional<std::string> text;
  std::optional<std::vector<int64_t>> ids;
  std::optional<std::vector<text::ChatMessage>> messages;
  std::optional<Tensor> features;  // They have no batch axis.
  // After an encoder, the answer starts with this text.
  std::string answer_start;
};

absl::StatusOr<Prompt> MakePrompt(const Generator& generator, const PromptInput& input);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GENERATION_PROMPTS_H_
