#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_POST_PROCESSOR_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_POST_PROCESSOR_H_

#include <optional>
#include <string_view>
#include <vector>

#include "engine/json/reader.h"
#include "engine/text/tokenizer/token.h"

namespace ragtime::text {

// The last stage of a tokenizer, which puts special tokens around a text or a pair of texts.
class PostProcessor {
 public:
  PostProcessor() = default;
  // Reads the "post_processor" of a tokenizer.json, and notes any error in its document.
  explicit PostProcessor(JsonValue spec);

  int64_t CountInserted(bool is_pair) const;
  // `second` is null for a single text.
  Tokens Join(const Tokens& first, const Tokens* second, bool inserts_tokens) const;

  // Byte-level tokens start with the space before their word. If the file asks for it, this returns
  // a token's bytes in `text` without those spaces. `token` is as the vocabulary writes it.
  Span Trim(std::string_view text, Span bytes, std::string_view token, bool is_first) const;

 private:
  // A template is a list of these.
  struct Slot {
    enum class Kind { kFirst, kSecond, kToken };

    Kind kind;
    int16_t type;
    int32_t id = 0;  // Of a token.
  };
  using Template = std::vector<Slot>;

  static Template ReadTemplate(JsonValue spec, JsonValue special_tokens, bool is_pair);
  void ReadBert(JsonValue spec, bool is_roberta);
  void ReadTrimming(JsonValue spec);

  Template single_ = {{Slot::Kind::kFirst, 0}};
  Template pair_ = {{Slot::Kind::kFirst, 0}, {Slot::Kind::kSecond, 1}};
  bool trims_ = false;
  bool has_prefix_space_ = false;  // The pre-tokenizer puts a space before each text.
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_POST_PROCESSOR_H_
