#include "engine/text/classifier.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "base/status.h"

namespace ragtime::text {
namespace {

absl::Status NoClassifier(std::string_view reason) {
  return Error(absl::StatusCode::kFailedPrecondition, "the model is no classifier or reranker: {}",
               reason);
}

struct Tag {
  explicit Tag(std::string_view full) : label(full) {
    if (full.size() < 3 || full[1] != '-') return;
    const std::string_view prefix = full.substr(0, 1);
    starts = prefix.find_first_of("BSU") == 0;
    ends = prefix.find_first_of("ELSU") == 0;
    if (starts || ends || prefix == "I") label.remove_prefix(2);
  }

  std::string_view label;
  bool starts = false;
  bool ends = false;
};

// SentencePiece cuts a text into words only at spaces, so a word also ends at punctuation here.
bool ContinuesWord(std::string_view text, const Token& before, const Token& token) {
  if (before.word != token.word || before.in_pair != token.in_pair) return false;
  if (token.bytes.begin < before.bytes.end) return true;  // Both are bytes of one character.
  if (token.bytes.begin == 0 || token.bytes.size() == 0) return false;
  const auto is_letter = [](char32_t code) { return IsWordCharacter(code) && !IsChinese(code); };
  return is_letter(CharacterBefore(text, token.bytes.begin).code) &&
         is_letter(CharacterAt(text, token.bytes.begin).code);
}

}  // namespace

absl::StatusOr<Classifier> Classifier::Load(const ModelFolder& folder, const Signature& signature) {
  Classifier classifier;
  if (signature.outputs.size() > 1) classifier.output = signature.FindOutput("logits").value_or(-1);
  if (classifier.output < 0) return NoClassifier("it has no output \"logits\"");
  const TensorSpec& spec = signature.outputs[classifier.output];
  const Shape shape = spec.SequenceShape();
  classifier.labels_tokens = spec.SequenceAxisWithinSequence() == 0;
  if (spec.dtype != DType::kFloat32 || shape.size() != (classifier.labels_tokens ? 2 : 1) ||
      shape.back() < 1) {
    return NoClassifier("its output is not a fixed number of FP32 scores for each text or token");
  }

  RAGTIME_RETURN_IF_ERROR(folder.ReadJson("config.json", [&](JsonValue config) {
    bool is_classifier = false;
    for (const JsonValue name : config["architectures"])
      is_classifier |= name.String().ends_with("Classification");
    // Such a model may have been exported without its head.
    if (!is_classifier || spec.name == "last_hidden_state") return;
    classifier.is_multi_label = config["problem_type"].StringOr("") == "multi_label_classification";
    for (int64_t i = 0; i < shape.back(); ++i)
      classifier.labels.push_back(fmt::format("LABEL_{}", i));
    config["id2label"].ForEachMember([&](const std::string& key, JsonValue label) {
      if (size_t i = 0; absl::SimpleAtoi(key, &i) && i < classifier.labels.size()) {
        classifier.labels[i] = label.String();
      } else {
        label.Fail(fmt::format("is not one of the model's {} labels", shape.back()));
      }
    });
  }));
  if (!classifier.labels.empty()) return classifier;
  return NoClassifier("config.json names no architecture that ends in \"Classification\"");
}

std::vector<float> Classifier::Probabilities(const float* logits) const {
  std::vector<float> scores(logits, logits + labels.size());
  if (is_multi_label || scores.size() == 1) {
    for (float& score : scores) score = static_cast<float>(1 / (1 + std::exp(-double{score})));
    return scores;
  }
  const double highest = std::ranges::max(scores);
  double sum = 0;
  for (const float score : scores) sum += std::exp(score - highest);
  for (float& score : scores) score = static_cast<float>(std::exp(score - highest) / sum);
  return scores;
}

std::vector<Entity> FindEntities(const Classifier& classifier, std::string_view text,
                                 std::string_view pair, const Tokens& tokens, const float* logits) {
  std::vector<Entity> entities;
  const Token* before = nullptr;
  int words = 0;         // Those of the last entity, or 0 if the last word was not in one.
  bool is_open = false;  // Whether the next word may go on with that entity.
  for (size_t i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    const std::string_view own_text = token.in_pair ? pair : text;
    const Span bytes = SkipLeadingWhitespace(own_text, token.bytes);
    if (bytes.size() == 0) continue;
    const bool continues = before != nullptr && ContinuesWord(own_text, *before, token);
    before = &token;
    if (continues) {
      if (words > 0) entities.back().bytes.end = bytes.end;
      continue;
    }

    const std::vector<float> scores =
        classifier.Probabilities(logits + i * classifier.labels.size());
    const auto best = std::ranges::max_element(scores);
    const Tag tag(classifier.labels[best - scores.begin()]);
    if (tag.label == "O") {
      words = 0;
    } else if (words > 0 && is_open && !tag.starts && entities.back().label == tag.label &&
               entities.back().in_pair == token.in_pair) {
      Entity& entity = entities.back();
      entity.bytes.end = bytes.end;
      entity.score += (*best - entity.score) / static_cast<float>(++words);
    } else {
      entities.push_back({tag.label, *best, token.in_pair, bytes});
      words = 1;
    }
    is_open = !tag.ends;
  }
  return entities;
}

}  // namespace ragtime::text
