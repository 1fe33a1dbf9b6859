#ifndef RAGTIME_ENGINE_TEXT_TEXT_BATCH_H_
#define RAGTIME_ENGINE_TEXT_TEXT_BATCH_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/text/tokenizer/token.h"

namespace ragtime::text {

// A text, a pair of texts, or the token ids of a text. It does not own the texts.
struct TextInput {
  std::string_view text;
  std::optional<std::string_view> pair;
  std::optional<std::vector<int64_t>> ids;  // These include the tokens around the text.
};

// Where an option is not given, the model's folder and settings decide.
struct TextOptions {
  enum class Side { kLeft, kRight };

  std::optional<bool> truncates;
  std::optional<Side> truncation_side;
  std::optional<std::string> prompt_name;
  std::optional<int64_t> most_pair_tokens;  // The second text of a pair is first cut to this.
  bool inserts_tokens = true;               // Such as [CLS] and [SEP].
  bool runs_model = true;                   // If it does not, the texts may have any length.
};

// The texts of one request.
struct TextBatch {
  std::vector<TextInput> inputs;
  TextOptions options;

  // TextModel::Tokenize fills these in. A token of the prompt has no bytes in its text.
  std::vector<Tokens> tokens;
  int64_t prompt_tokens = 0;  // How many of each text's first tokens belong to the prompt.
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TEXT_BATCH_H_
