// The third stage of a tokenizer, which cuts each word into tokens of the vocabulary.

#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_SUBWORD_MODEL_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_SUBWORD_MODEL_H_

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "engine/json/reader.h"
#include "engine/text/tokenizer/unicode.h"
#include "engine/text/tokenizer/vocabulary.h"

namespace ragtime::text {

struct Subword {
  TokenId id;
  Span bytes;  // Within the word. It is never empty.
};

// A model is immutable and thread-safe.
class SubwordModel {
 public:
  // Reads the "model" of a tokenizer.json, and notes any error in its document.
  static std::unique_ptr<const SubwordModel> Read(JsonValue spec);

  virtual ~SubwordModel() = default;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  // `word` is not empty, and `subwords` is.
  virtual absl::Status Cut(std::string_view word, std::vector<Subword>& subwords) const = 0;

 protected:
  // `spec` is an object of tokens and their ids, or a list of tokens and their scores.
  explicit SubwordModel(JsonValue spec);

  // Returns the id of the token that `spec` holds. It must be in the vocabulary.
  TokenId Lookup(JsonValue spec, std::string_view token) const;

 private:
  Vocabulary vocabulary_;
};

std::unique_ptr<const SubwordModel> ReadWordPiece(JsonValue spec);
std::unique_ptr<const SubwordModel> ReadBpe(JsonValue spec);
std::unique_ptr<const SubwordModel> ReadUnigram(JsonValue spec);

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_SUBWORD_MODEL_H_
