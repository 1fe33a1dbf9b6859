// The first stage of a tokenizer, which rewrites characters.

#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_NORMALIZERS_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_NORMALIZERS_H_

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/json/reader.h"
#include "engine/text/tokenizer/aligned_text.h"

namespace ragtime::text {

using Normalizer = std::function<absl::StatusOr<AlignedText>(const AlignedText&)>;

// Reads the "normalizer" of a tokenizer.json, and notes any error in its document. `lowercase`
// puts a Lowercase in front, unless there is one, as sentence-transformers' do_lower_case does.
std::vector<Normalizer> ReadNormalizers(JsonValue spec, bool lowercase);

// Unicode's four normal forms. The time is O(n log n) even for a long run of accents.
struct NormalForm {
  bool is_compatible;  // It has a K in its name.
  bool is_composed;
};
AlignedText ToNormalForm(NormalForm form, const AlignedText& text);

// SentencePiece's map of characters. `spec` is the map in Base64.
Normalizer ReadPrecompiled(JsonValue spec);

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_NORMALIZERS_H_
