#include "engine/text/text_rules.h"

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace ragtime::text {
namespace {

// The files say "no limit" with -1, or with a number such as 1e30.
std::optional<int64_t> ReadLength(JsonValue spec) {
  const double length = spec.NumberOr(0);
  return length >= 1 && length <= INT32_MAX ? std::optional(static_cast<int64_t>(length))
                                            : std::nullopt;
}

// Some models, such as RoBERTa, number their positions from one past the padding's id. They have
// 514 positions for 512 tokens, and that odd size is what gives them away.
void ReadPositions(JsonValue config, TextRules& rules) {
  const std::optional<int64_t> positions = ReadLength(config["max_position_embeddings"]);
  if (!positions) return;
  const JsonValue padding = config["pad_token_id"];
  const int64_t offset = padding.is_integer() ? padding.Int(-1, INT32_MAX) + 1 : 0;
  if (offset < 8 && *positions > offset && *positions % 8 == offset) rules.first_position = offset;
  rules.LimitLength(*positions - rules.first_position);
}

void ReadPrompts(JsonValue config, TextRules& rules) {
  config["prompts"].ForEachMember([&](const std::string& name, JsonValue prompt) {
    rules.prompts[name] = prompt.StringOr("");
  });
  const JsonValue name = config["default_prompt_name"];
  if (name.is_null()) return;
  rules.default_prompt_name = name.String();
  if (!rules.prompts.contains(name.String())) name.Expected("the name of a prompt");
}

// These options would change the tokens that the model gets.
void RefuseOtherProcessing(JsonValue config) {
  for (const JsonValue option : {config["modality_config"]["message"], config["query_expansion"]}) {
    if (!option.is_null()) option.Fail("is not supported", absl::StatusCode::kUnimplemented);
  }
  config["processing_kwargs"].ForEachMember([](const std::string& /*key*/, JsonValue option) {
    option.Fail("is not supported", absl::StatusCode::kUnimplemented);
  });
}

}  // namespace

absl::StatusOr<TextRules> TextRules::Read(const ModelFolder& folder) {
  TextRules rules;
  RAGTIME_RETURN_IF_ERROR(folder.ReadJson("sentence_bert_config.json", [&](JsonValue config) {
    rules.max_length = ReadLength(config["max_seq_length"]);
    rules.lowercases = config["do_lower_case"].BoolOr(false);
    RefuseOtherProcessing(config);
  }));
  RAGTIME_RETURN_IF_ERROR(folder.ReadJson("tokenizer_config.json", [&](JsonValue config) {
    if (!rules.max_length) rules.max_length = ReadLength(config["model_max_length"]);
    if (config["truncation_side"].StringOr("") == "left")
      rules.truncation_side = TextOptions::Side::kLeft;
  }));
  RAGTIME_RETURN_IF_ERROR(
      folder.ReadJson("config.json", [&](JsonValue config) { ReadPositions(config, rules); }));
  RAGTIME_RETURN_IF_ERROR(folder.ReadJson("config_sentence_transformers.json",
                                          [&](JsonValue config) { ReadPrompts(config, rules); }));
  return rules;
}

absl::StatusOr<std::string> TextRules::Prompt(const std::optional<std::string>& name) const {
  const std::optional<std::string>& chosen = name ? name : default_prompt_name;
  if (!chosen) return "";
  if (const auto found = prompts.find(*chosen); found != prompts.end()) return found->second;
  const auto quote = [](std::string* to, const auto& prompt) { *to += Quoted(prompt.first); };
  return Invalid("there is no prompt {}; the model's prompts are [{}]", Quoted(*chosen),
                 absl::StrJoin(prompts, ", ", quote));
}

void TextRules::LimitLength(std::optional<int64_t> most) {
  if (most) max_length = std::min(*most, max_length.value_or(*most));
}

}  // namespace ragtime::text
