// Any bytes as a tokenizer.json, a zero byte and a text. They are also read as a .safetensors file,
// as a model's card and as its name on a hub.

#include "base/utf8.h"
#include "engine/text/safetensors.h"
#include "engine/text/tokenizer/tokenizer.h"
#include "server/hub/model_files.h"
#include "tests/fuzz/scratch.h"

namespace ragtime::fuzz {
namespace {

void CheckTokens(const text::Tokenizer& tokenizer, std::string_view text) {
  const absl::StatusOr<text::Tokens> tokens = tokenizer.Encode(text);
  ExpectReason(tokens.status());
  if (!tokens.ok()) return;
  Expect(IsUtf8(text), "only UTF-8 is tokenized");
  const text::Tokens pair = tokenizer.Join(*tokens, &*tokens);
  Expect(std::ssize(pair) == 2 * std::ssize(*tokens) + tokenizer.CountInserted(/*is_pair=*/true),
         "a pair has both texts, and the inserted tokens");
  std::vector<int32_t> ids;
  for (const text::Token& token : pair) {
    const text::Span bytes = token.bytes;
    Expect(0 <= bytes.begin && bytes.begin <= bytes.end && bytes.end <= std::ssize(text),
           "a token lies within its text");
    Expect(IsUtf8(bytes.In(text)), "a token stands for whole characters");
    if (tokenizer.TokenOf(token.id) != nullptr) ids.push_back(token.id);
  }
  const absl::StatusOr<std::string> decoded = tokenizer.Decode(ids, /*skips_special=*/false);
  ExpectReason(decoded.status());
  Expect(IsUtf8(decoded.value_or("")), "decoding gives UTF-8");
}

void CheckFile(std::string_view bytes) {
  const size_t end = std::min(bytes.find('\0'), bytes.size());
  const auto tokenizer = text::Tokenizer::Parse(bytes.substr(0, end), /*lowercase=*/end % 2 == 0);
  ExpectReason(tokenizer.status());
  if (tokenizer.ok()) {
    CheckTokens(**tokenizer, bytes.substr(end));
    CheckTokens(**tokenizer, text::RepairUtf8(bytes.substr(std::min(end + 1, bytes.size()))));
  }

  const auto bias = text::ReadSafetensor(bytes, "linear.bias", {7});
  ExpectReason(bias.status());
  Expect(!bias.ok() || bias->size() == 7, "a tensor has the size that was asked for");

  const auto reference =
      hub::Reference::Parse(hub::BaseModelIn(std::string(bytes)).value_or(std::string(bytes)));
  ExpectReason(reference.status());
  Expect(!reference.ok() ||
             (hub::IsPlainPath(reference->repository) && hub::IsPlainPath(reference->revision)),
         "a name cannot leave the cache");
}

}  // namespace
}  // namespace ragtime::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ragtime::fuzz::CheckFile(ragtime::fuzz::Text(data, size));
  return 0;
}
