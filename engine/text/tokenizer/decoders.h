// The stages that turn tokens back into a text.

#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_DECODERS_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_DECODERS_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/json/reader.h"

namespace ragtime::text {

// A decoder rewrites the tokens. The text is their concatenation after the last decoder.
using Decoder = std::function<absl::Status(std::vector<std::string>& tokens)>;

// Returns the bytes of a token that is written as "<0xE2>", or with a character for each byte.
std::string RawBytes(const std::string& token);

// Reads the "decoder" of a tokenizer.json, and notes any error in its document.
std::vector<Decoder> ReadDecoders(JsonValue spec);

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_DECODERS_H_
