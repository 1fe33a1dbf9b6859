#include "server/api/text_request.h"

#include "base/status.h"

namespace ragtime {
namespace {

// Turns places in a text's bytes into places among its characters. It is quick for a place that is
// near the last one.
class CharacterCounter {
 public:
  explicit CharacterCounter(std::string_view text) : text_(text) {}

  int32_t Before(int32_t byte) {
    const auto starts_character = [&] { return (text_[byte_] & 0xC0) != 0x80 ? 1 : 0; };
    for (; byte_ < byte; ++byte_) characters_ += starts_character();
    while (byte_ > byte) {
      --byte_;
      characters_ -= starts_character();
    }
    return characters_;
  }

 private:
  const std::string_view text_;
  int32_t byte_ = 0;
  int32_t characters_ = 0;
};

}  // namespace

absl::StatusOr<SequenceItems> ItemsFromTexts(const Servable& servable,
                                             const text::TextBatch& batch) {
  return ItemsFromSequences(*servable.model, TextModelOf(servable).inputs.Sequences(batch.tokens));
}

absl::StatusOr<std::vector<std::vector<LabelledSpan>>> FindSpans(
    const text::Classifier& classifier, const text::TextBatch& batch,
    const std::vector<Tensor>& logits) {
  std::vector<std::vector<LabelledSpan>> spans(batch.inputs.size());
  for (size_t i = 0; i < spans.size(); ++i) {
    const text::Tokens& tokens = batch.tokens[i];
    if (logits[i].size() < std::ssize(tokens) * std::ssize(classifier.labels)) {
      return Invalid("text {}: the model has labelled fewer positions than there are tokens", i);
    }
    const std::string_view texts[] = {batch.inputs[i].text, batch.inputs[i].pair.value_or("")};
    CharacterCounter counters[] = {CharacterCounter(texts[0]), CharacterCounter(texts[1])};
    for (const text::Entity& entity :
         FindEntities(classifier, texts[0], texts[1], tokens, logits[i].data<float>())) {
      const int which = entity.in_pair ? 1 : 0;
      spans[i].push_back({entity, entity.bytes.In(texts[which]),
                          counters[which].Before(entity.bytes.begin),
                          counters[which].Before(entity.bytes.end)});
    }
  }
  return spans;
}

Tensor OffsetsOf(const text::TextInput& input, const text::Tokens& tokens) {
  CharacterCounter first(input.text), second(input.pair.value_or(""));
  std::vector<int32_t> offsets;
  for (const text::Token& token : tokens) {
    CharacterCounter& counter = token.in_pair ? second : first;
    offsets.push_back(counter.Before(token.bytes.begin));
    offsets.push_back(counter.Before(token.bytes.end));
  }
  return Tensor::Of<int32_t>({std::ssize(tokens), 2}, offsets);
}

}  // namespace ragtime
