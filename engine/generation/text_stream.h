#ifndef RAGTIME_ENGINE_GENERATION_TEXT_STREAM_H_
#define RAGTIME_ENGINE_GENERATION_TEXT_STREAM_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/text/tokenizer/tokenizer.h"

namespace ragtime {

// Turns tokens into text as they come. It holds back half a character, and whatever may be the
// start of a stop text. Special tokens, and ids that the tokenizer lacks, have no text.
class TextStream {
 public:
  // The text goes on from that of `before`, which decides whether it starts with a space. The
  // tokenizer and the stops must outlive the stream.
  TextStream(const text::Tokenizer& tokenizer, const std::vector<std::string>& stops,
             absl::Span<const int32_t> before);

  // These return the text that has become certain. After a stop, they return none.
  absl::StatusOr<std::string> Add(int32_t id);
  absl::StatusOr<std::string> Finish();

  // Whether a stop text has appeared. The text ends just before it.
  bool has_stopped() const { return has_stopped_; }

 private:
  bool HasText(int32_t id) const;
  absl::StatusOr<std::string> Advance(bool is_last);
  std::string Release(bool is_last);

  const text::Tokenizer& tokenizer_;
  const std::vector<std::string>& stops_;
  // A token's text depends on the one before it, so the last decoded ones stay here.
  std::vector<int32_t> decoded_;
  std::vector<int32_t> undecoded_;
  std::string held_;
  bool has_stopped_ = false;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GENERATION_TEXT_STREAM_H_
