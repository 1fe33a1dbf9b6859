#ifndef RAGTIME_ENGINE_TEXT_CLASSIFIER_H_
#define RAGTIME_ENGINE_TEXT_CLASSIFIER_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/signature.h"
#include "engine/text/model_folder.h"
#include "engine/text/tokenizer/token.h"

namespace ragtime::text {

// Reads the logits of a model that labels whole texts, as a reranker does too, or each token.
struct Classifier {
  // Fails unless config.json describes a classifier that fits the model's outputs.
  static absl::StatusOr<Classifier> Load(const ModelFolder& folder, const Signature& signature);

  // Takes a logit for each label. A softmax makes the labels exclude each other. A model with one
  // label, or with several that may hold at once, gets a sigmoid for each.
  std::vector<float> Probabilities(const float* logits) const;

  int output = 0;
  bool labels_tokens = false;
  bool is_multi_label = false;
  std::vector<std::string> labels;
};

// A part of a text that a token classifier has labelled, such as a name.
struct Entity {
  std::string_view label;  // Without a prefix such as "B-".
  float score;             // The mean of its words' probabilities.
  bool in_pair;            // Whether it lies in the second text of a pair.
  Span bytes;
};

// `logits` has a row for each token. A word takes the label of its first token. Neighbouring words
// are joined as the prefixes of the IOB, BIOES and BILOU schemes say, and the label "O" is left
// out.
std::vector<Entity> FindEntities(const Classifier& classifier, std::string_view text,
                                 std::string_view pair, const Tokens& tokens, const float* logits);

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_CLASSIFIER_H_
