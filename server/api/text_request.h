// The steps that all requests with texts share, once those are tokenized.

#ifndef RAGTIME_SERVER_API_TEXT_REQUEST_H_
#define RAGTIME_SERVER_API_TEXT_REQUEST_H_

#include <string>
#include <vector>

#include "engine/model/items.h"
#include "engine/text/text_model.h"
#include "server/repository/repository.h"

namespace ragtime {

// The servable must take texts.
inline const text::TextModel& TextModelOf(const Servable& servable) { return **servable.text; }

absl::StatusOr<SequenceItems> ItemsFromTexts(const Servable& servable,
                                             const text::TextBatch& batch);

// A labelled part of a text. Its offsets count Unicode characters, as Python does.
struct LabelledSpan {
  text::Entity entity;
  std::string_view text;
  int32_t start;
  int32_t end;
};

// Returns the spans of each text. `logits` has the token classifier's output for each.
absl::StatusOr<std::vector<std::vector<LabelledSpan>>> FindSpans(const text::Classifier& classifier,
                                                                 const text::TextBatch& batch,
                                                                 const std::vector<Tensor>& logits);

// Returns the start and the end of each token in its text, in characters, as INT32 [tokens, 2].
Tensor OffsetsOf(const text::TextInput& input, const text::Tokens& tokens);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_TEXT_REQUEST_H_
