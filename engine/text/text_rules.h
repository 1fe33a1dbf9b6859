#ifndef RAGTIME_ENGINE_TEXT_TEXT_RULES_H_
#define RAGTIME_ENGINE_TEXT_TEXT_RULES_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/text/model_folder.h"
#include "engine/text/text_batch.h"

namespace ragtime::text {

// What a model's folder says about its texts, apart from the tokenizer's own file.
struct TextRules {
  static absl::StatusOr<TextRules> Read(const ModelFolder& folder);

  // Returns the prompt of this name, or the default one.
  absl::StatusOr<std::string> Prompt(const std::optional<std::string>& name) const;
  void LimitLength(std::optional<int64_t> most);

  std::optional<int64_t> max_length;  // It counts the inserted tokens too.
  int64_t first_position = 0;
  bool lowercases = false;
  bool truncates = false;
  TextOptions::Side truncation_side = TextOptions::Side::kRight;
  std::map<std::string, std::string> prompts;  // By name.
  std::optional<std::string> default_prompt_name;
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TEXT_RULES_H_
