// What the readers of a tokenizer's stages share.

#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_STAGES_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_STAGES_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "engine/json/reader.h"
#include "engine/text/tokenizer/unicode.h"

namespace ragtime::text {

// Visits each stage of `spec`, which is null, one stage, or a Sequence that lists its stages under
// `list_key`. `visit` returns false for a type that it does not know, which is then refused.
inline void ForEachStage(JsonValue spec, std::string_view list_key,
                         absl::FunctionRef<bool(const std::string& type, JsonValue stage)> visit) {
  if (spec.is_null()) return;
  const std::string& type = spec["type"].String();
  if (type == "Sequence") {
    for (const JsonValue stage : spec[list_key]) ForEachStage(stage, list_key, visit);
  } else if (!visit(type, spec)) {
    spec.Fail(fmt::format("has the type {}, which is not supported", Quoted(type)),
              absl::StatusCode::kUnimplemented);
  }
}

inline char32_t ReadCharacter(JsonValue spec) {
  const std::string& text = spec.String();
  if (CountCharacters(text) == 1) return CharacterAt(text, 0).code;
  spec.Expected("one character");
  return ' ';
}

// The options of Metaspace, which writes spaces as a visible character. It is both a pre-tokenizer
// and a decoder.
struct Metaspace {
  enum class Prepend { kAlways, kFirst, kNever };

  explicit Metaspace(JsonValue spec)
      : replacement(ReadCharacter(spec["replacement"])), splits(spec["split"].BoolOr(true)) {
    const std::string scheme = spec["prepend_scheme"].StringOr("always");
    if (scheme == "never" || !spec["add_prefix_space"].BoolOr(true)) {
      prepend = Prepend::kNever;
    } else if (scheme == "first") {
      prepend = Prepend::kFirst;
    } else if (scheme != "always") {
      spec["prepend_scheme"].Expected("always, first or never");
    }
  }

  char32_t replacement;
  bool splits;
  Prepend prepend = Prepend::kAlways;
};

// Byte-level BPE writes each byte as a visible character. The bytes that are visible in Latin-1
// stand for themselves, and the others take the code points from 256 on, in order.
constexpr char32_t CharacterForByte(uint8_t byte) {
  if (byte <= ' ') return 256 + byte;
  if (byte >= 0x7F && byte <= 0xA0) return 256 + 33 + (byte - 0x7F);
  return byte == 0xAD ? 256 + 67 : byte;
}

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_STAGES_H_
