// The second stage of a tokenizer, which cuts a text into words. No token spans two words.

#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_PRE_TOKENIZERS_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_PRE_TOKENIZERS_H_

#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "engine/json/reader.h"
#include "engine/text/tokenizer/aligned_text.h"

namespace ragtime::text {

struct Words {
  AlignedText text;
  std::vector<Span> spans;  // They are in order, and none is empty.
};

using PreTokenizer = std::function<absl::Status(Words&)>;

// Reads the "pre_tokenizer" of a tokenizer.json, and notes any error in its document.
std::vector<PreTokenizer> ReadPreTokenizers(JsonValue spec);

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_PRE_TOKENIZERS_H_
