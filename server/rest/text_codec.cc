#include "server/rest/text_codec.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace ragtime {

using Task = text::TextModel::Task;

absl::StatusOr<std::shared_ptr<const Servable>> FindAbleModel(
    const Repository& repository, const std::string& name,
    absl::FunctionRef<bool(const Servable&)> is_able) {
  if (!name.empty()) return repository.Find(name, "");
  std::vector<std::string> all, candidates;
  for (const auto& [each, entry] : repository.List()) {
    if (entry.for_other_backend || (entry.versions.empty() && absl::IsNotFound(entry.status)))
      continue;
    all.push_back(each);
    // A model that has not loaded counts too, so that no other one answers in its place.
    const Servable* servable =
        entry.versions.empty() ? nullptr : entry.versions.rbegin()->second.get();
    if (servable == nullptr || is_able(*servable)) {
      candidates.push_back(each);
    }
  }
  if (all.size() == 1) return repository.Find(all[0], "");
  if (candidates.size() == 1) return repository.Find(candidates[0], "");
  const auto quote = [](std::string* to, const std::string& each) { *to += Quoted(each); };
  return Invalid("the request must name one of the models [{}], with \"model\" or with ?model=NAME",
                 absl::StrJoin(candidates.empty() ? all : candidates, ", ", quote));
}

absl::StatusOr<std::shared_ptr<const Servable>> FindTextModel(
    const Repository& repository, const std::string& name,
    absl::FunctionRef<bool(const text::TextModel&)> is_able) {
  return FindAbleModel(repository, name, [&](const Servable& servable) {
    return servable.text.ok() && is_able(TextModelOf(servable));
  });
}

absl::StatusOr<std::shared_ptr<const Servable>> TextCodec::FindModel(
    const Repository& repository) const {
  return FindTextModel(repository, model_, std::bind_front(&TextCodec::MayMean, this));
}

void TextCodec::Read(const JsonDocument& document, std::string_view& /*binary*/) {
  texts_->document = document;
  model_ = ModelIn(document.root());
  ReadOptions(document.root());
  ReadBody(document.root());
}

void TextCodec::ReadOptions(JsonValue options) {
  text::TextOptions& own = batch().options;
  if (!options["truncate"].is_null()) own.truncates = options["truncate"].Bool();
  if (!options["prompt_name"].is_null()) own.prompt_name = options["prompt_name"].String();
  const JsonValue side = options["truncation_direction"];
  if (side.is_null()) return;
  if (side.String() == "left" || side.String() == "Left") {
    own.truncation_side = text::TextOptions::Side::kLeft;
  } else if (side.String() == "right" || side.String() == "Right") {
    own.truncation_side = text::TextOptions::Side::kRight;
  } else {
    side.Expected(R"("left" or "right")");
  }
}

void TextCodec::ReadTextsOrIds(JsonValue inputs) {
  const auto read = [this](JsonValue input) {
    text::TextInput& added = batch().inputs.emplace_back();
    if (input.is_string()) {
      added.text = input.String();
    } else if (input.is_array()) {
      added.ids.emplace();
      for (const JsonValue id : input) added.ids->push_back(id.Int());
    } else {
      input.Expected("a text, a list of token ids, or a list of those");
    }
  };
  if (!inputs.is_array()) return read(inputs);
  if (inputs.size() == 0) return inputs.Fail("is empty");
  if (inputs.At(0).is_number()) return read(inputs);
  for (const JsonValue input : inputs) read(input);
}

void TextCodec::ReadTextOrPair(JsonValue input) {
  if (!input.is_array()) return batch().inputs.push_back({input.String()});
  if (input.size() != 1 && input.size() != 2) {
    return input.Fail(fmt::format(
        "must have a text or a pair, but has {} values. For several, put each in a list of its own",
        input.size()));
  }
  batch().inputs.push_back({input.At(0).String()});
  if (input.size() == 2) batch().inputs.back().pair = input.At(1).String();
}

absl::StatusOr<Request> TextCodec::Decode(const Servable& servable, const Limits& /*limits*/) {
  Request request = {.model = servable.model,
                     .of_sequences = true,
                     .queueing = servable.config.QueueingFor(http_.priority, 0)};
  RAGTIME_ASSIGN_OR_RETURN(request.outputs, Outputs(servable));
  if (request.outputs.empty()) return request;
  RAGTIME_ASSIGN_OR_RETURN(SequenceItems items, ItemsFromTexts(servable, batch()));
  request.items = std::move(items.items);
  request.masks = std::move(items.masks);
  return request;
}

int64_t TextCodec::CountTokens() const {
  int64_t count = 0;
  for (const text::Tokens& tokens : batch().tokens) count += std::ssize(tokens);
  return count;
}

int64_t TextCodec::HeldBytes() const {
  return parsed_bytes_ + CountTokens() * int64_t{sizeof(text::Token)};
}

absl::StatusOr<std::vector<OutputRequest>> EmbeddingCodec::Outputs(const Servable& servable) const {
  const absl::StatusOr<text::Embedder>& embedder = TextModelOf(servable).embedder;
  RAGTIME_RETURN_IF_ERROR(embedder.status());
  RAGTIME_RETURN_IF_ERROR(embedder->Check(options_));
  return std::vector{embedder->output_request()};
}

bool EmbeddingCodec::MayMean(const text::TextModel& model) const {
  return model.task() == Task::kEmbedding || model.task() == Task::kNone;
}

std::shared_ptr<const text::Embeddings> EmbeddingCodec::Embed(const Servable& servable,
                                                              const Results& results) const {
  return std::make_shared<const text::Embeddings>(
      TextModelOf(servable).embedder->Embed(batch(), results[0], options_));
}

absl::StatusOr<std::vector<OutputRequest>> RerankingCodec::Outputs(const Servable& servable) const {
  const text::TextModel& model = TextModelOf(servable);
  RAGTIME_RETURN_IF_ERROR(model.classifier.status());
  if (MayMean(model)) return std::vector<OutputRequest>{{model.classifier->output}};
  return Invalid(
      "the model is no reranker, since it has {} labels in place of one score. Use /predict",
      model.classifier->labels.size());
}

bool RerankingCodec::MayMean(const text::TextModel& model) const {
  return model.task() == Task::kReranking;
}

std::vector<RerankingCodec::Rank> RerankingCodec::Ranks(const Servable& servable,
                                                        const Results& results,
                                                        bool are_raw) const {
  std::vector<Rank> ranks;
  for (const Tensor& logit : results[0]) ranks.push_back({std::ssize(ranks), *logit.data<float>()});
  // The sigmoid may round different logits to one score, so the logits give the order.
  std::ranges::stable_sort(ranks, IsHigherScore, &Rank::score);
  if (are_raw) return ranks;
  const text::Classifier& classifier = *TextModelOf(servable).classifier;
  for (Rank& rank : ranks) rank.score = classifier.Probabilities(&rank.score)[0];
  return ranks;
}

}  // namespace ragtime
