#include "engine/generation/config.h"

#include "base/status.h"

namespace ragtime {
namespace {

int32_t ReadId(JsonValue id) { return static_cast<int32_t>(id.Int(0, INT32_MAX)); }

// Takes one id, a list of them, or null.
TokenIds ReadIds(JsonValue ids) {
  if (ids.is_number()) return {ReadId(ids)};
  TokenIds list;
  for (const JsonValue id : ids) list.push_back(ReadId(id));
  return list;
}

std::optional<int32_t> ReadOptionalId(JsonValue id) {
  return id.is_null() ? std::nullopt : std::optional(ReadId(id));
}

// A speech model's files force its task, leave its language to be chosen among "lang_to_id", and
// name a token that turns its timestamps off.
void ReadForced(JsonValue file, GenerationConfig& config) {
  TokenIds languages;
  file["lang_to_id"].ForEachMember(
      [&](const std::string& /*name*/, JsonValue id) { languages.push_back(ReadId(id)); });
  if (!file["forced_bos_token_id"].is_null())
    config.forced[1] = {ReadId(file["forced_bos_token_id"])};
  for (const JsonValue pair : file["forced_decoder_ids"]) {
    if (pair.size() != 2) return pair.Expected("a position and an id");
    const TokenIds ids = pair.At(1).is_null() ? languages : TokenIds{ReadId(pair.At(1))};
    if (!ids.empty()) config.forced[pair.At(0).Int(0, INT32_MAX)] = ids;
  }
  if (config.forced.empty() && !languages.empty()) {
    config.forced[1] = languages;
    if (const auto task = ReadOptionalId(file["task_to_id"]["transcribe"]))
      config.forced[2] = {*task};
  }
  const TokenIds untimed = ReadIds(file["no_timestamps_token_id"]);
  if (untimed.empty() || (!config.forced.empty() && config.forced.rbegin()->second == untimed))
    return;
  const int64_t position = config.forced.empty() ? 1 : config.forced.rbegin()->first + 1;
  config.forced[position] = untimed;
}

void ReadSearch(JsonValue search, GenerationConfig& config) {
  if (search["do_sample"].BoolOr(false)) {
    constexpr int64_t kUsualTopK = 50;  // As in transformers.
    config.temperature = search["temperature"].NumberOr(1);
    config.top_p = search["top_p"].NumberOr(1);
    config.top_k = search["top_k"].OptionalInt(0).value_or(kUsualTopK);
  }
  config.repetition_penalty = search["repetition_penalty"].NumberOr(1);
  config.min_length = search["min_length"].OptionalInt(0).value_or(0);
  config.min_new_tokens = search["min_new_tokens"].OptionalInt(0).value_or(0);
  config.no_repeat_ngram_size = search["no_repeat_ngram_size"].OptionalInt(0).value_or(0);
  config.beams = search["num_beams"].OptionalInt(1).value_or(1);
}

void ReadTokens(JsonValue file, GenerationConfig& config) {
  config.end_ids = ReadIds(file["eos_token_id"]);
  config.begin_id = ReadOptionalId(file["bos_token_id"]);
  config.decoder_start_id = ReadOptionalId(file["decoder_start_token_id"]);
  config.suppressed = ReadIds(file["suppress_tokens"]);
  config.suppressed_at_start = ReadIds(file["begin_suppress_tokens"]);
  for (const JsonValue word : file["bad_words_ids"]) {
    if (word.size() != 1) return word.Fail("has several tokens, which is not supported");
    config.suppressed.push_back(ReadId(word.At(0)));
  }
  ReadForced(file, config);
}

void ReadContextLength(JsonValue file, GenerationConfig& config) {
  for (const char* key : {"context_length", "max_target_positions", "max_position_embeddings",
                          "n_positions", "max_seq_len"}) {
    if (!config.context_length) config.context_length = file[key].OptionalInt(1, INT32_MAX);
  }
}

}  // namespace

absl::StatusOr<GenerationConfig> GenerationConfig::Read(const text::ModelFolder& folder) {
  GenerationConfig config;
  const auto read_both = [&](JsonValue tokens, JsonValue search) {
    if (tokens.is_null()) return;
    config = {.context_length = config.context_length};
    ReadTokens(tokens, config);
    ReadSearch(search, config);
  };
  // Each file takes the place of those before it.
  const bool has_own_file = !folder.Find("generation_config.json").empty();
  RAGTIME_RETURN_IF_ERROR(folder.ReadJson("config.json", [&](JsonValue file) {
    ReadContextLength(file, config);
    if (!has_own_file) read_both(file, file);
  }));
  RAGTIME_RETURN_IF_ERROR(folder.ReadJson("genai_config.json", [&](JsonValue file) {
    ReadContextLength(file["model"], config);
    read_both(file["model"], file["search"]);
  }));
  RAGTIME_RETURN_IF_ERROR(
      folder.ReadJson("generation_config.json", [&](JsonValue file) { read_both(file, file); }));
  return config;
}

absl::Status GenerationConfig::CheckIds(int64_t vocabulary_size) const {
  std::vector<TokenIds> lists = {end_ids,
                                 suppressed,
                                 suppressed_at_start,
                                 {begin_id.value_or(0), decoder_start_id.value_or(0)}};
  for (const auto& [position, ids] : forced) lists.push_back(ids);
  for (const TokenIds& ids : lists) {
    for (const int32_t id : ids) {
      if (id >= vocabulary_size)
        return Invalid("its configuration names the id {}, but it has only {} logits", id,
                       vocabulary_size);
    }
  }
  return absl::OkStatus();
}

}  // namespace ragtime
