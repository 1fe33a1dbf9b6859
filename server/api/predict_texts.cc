#include "server/api/predict_texts.h"

#include <algorithm>

#include "base/status.h"
#include "engine/tensor/padding.h"

namespace ragtime {
namespace {

constexpr const char* kEmbedding = "ragtime.embedding";
constexpr const char* kOffsets = "ragtime.offsets";
constexpr const char* kSpans = "ragtime.spans";
constexpr const char* kTokenIds = "ragtime.token_ids";

bool LabelsTokens(const text::TextModel& model) {
  return model.classifier.ok() && model.classifier->labels_tokens;
}

Tensor IdsOf(const text::Tokens& tokens) {
  std::vector<int64_t> ids;
  for (const text::Token& token : tokens) ids.push_back(token.id);
  return Tensor::Of<int64_t>({std::ssize(ids)}, ids);
}

}  // namespace

PredictTexts::PredictTexts(v1::PredictRequest& message)
    : texts_(std::move(*message.mutable_texts())) {
  for (const v1::Text& each : texts_) {
    batch_.inputs.push_back({each.text()});
    if (each.has_pair()) batch_.inputs.back().pair = each.pair();
  }
  if (message.has_truncate()) batch_.options.truncates = message.truncate();
  if (!message.prompt_name().empty()) batch_.options.prompt_name = message.prompt_name();
}

bool PredictTexts::IsOwnOutput(const std::string& name) {
  return name == kEmbedding || name == kOffsets || name == kSpans || name == kTokenIds;
}

bool PredictTexts::IsSelected(std::string_view name) const {
  return std::ranges::count(selected_, name, &v1::RequestedOutput::name) > 0;
}

absl::Status PredictTexts::Select(const text::TextModel& model,
                                  const v1::RequestedOutput& requested) {
  const std::string& name = requested.name();
  if (IsSelected(name)) return Invalid("{:?} is asked for twice", name);
  if (requested.reduction() != v1::NONE || (requested.normalize() && name != kEmbedding)) {
    return Invalid("output {:?} cannot be reduced", name);
  }
  if (name == kEmbedding) RAGTIME_RETURN_IF_ERROR(model.embedder.status());
  if (name == kSpans && !LabelsTokens(model)) {
    RAGTIME_RETURN_IF_ERROR(model.classifier.status());
    return Invalid("there are no spans, since the model labels whole texts");
  }
  selected_.push_back(requested);
  return absl::OkStatus();
}

void PredictTexts::SelectDefault(const text::TextModel& model) {
  if (LabelsTokens(model) && !IsSelected(kSpans)) selected_.emplace_back().set_name(kSpans);
}

void PredictTexts::AddRequests(const text::TextModel& model,
                               std::vector<OutputRequest>& requests) const {
  if (IsSelected(kEmbedding)) requests.push_back(model.embedder->output_request());
  if (IsSelected(kSpans)) requests.push_back({model.classifier->output});
}

absl::StatusOr<std::vector<PredictTexts::Output>> PredictTexts::Finish(
    const text::TextModel& model, const Results& results, v1::PredictResponse& response) const {
  std::vector<Output> outputs;
  for (const v1::RequestedOutput& requested : selected_) {
    if (requested.name() == kSpans) {
      RAGTIME_RETURN_IF_ERROR(AddSpans(*model.classifier, results.back(), response));
      continue;
    }
    std::vector<Tensor> tensors = TensorsOf(model, requested, results);
    TensorSpec spec = {.dtype = tensors[0].dtype(), .shape = tensors[0].shape()};
    if (requested.name() != kEmbedding) spec.sequence_axis = 0;
    RAGTIME_ASSIGN_OR_RETURN(Tensor padding,
                             Within("output " + Quoted(requested.name()),
                                    PaddingScalar(spec.dtype, requested.padding_value())));
    RAGTIME_ASSIGN_OR_RETURN(PaddedOutput values, PaddedOutput::Of(spec, std::move(tensors), {}));
    outputs.push_back(
        {requested.name(), std::move(values), std::move(padding), !requested.omit_mask()});
  }
  return outputs;
}

std::vector<Tensor> PredictTexts::TensorsOf(const text::TextModel& model,
                                            const v1::RequestedOutput& requested,
                                            const Results& results) const {
  std::vector<Tensor> tensors;
  if (requested.name() != kEmbedding) {
    for (size_t i = 0; i < batch_.tokens.size(); ++i) {
      tensors.push_back(requested.name() == kOffsets ? OffsetsOf(batch_.inputs[i], batch_.tokens[i])
                                                     : IdsOf(batch_.tokens[i]));
    }
    return tensors;
  }
  text::EmbeddingOptions options;
  if (requested.normalize()) options.normalizes = true;
  const text::Embeddings vectors =
      model.embedder->Embed(batch_, results.rbegin()[IsSelected(kSpans) ? 1 : 0], options);
  for (int64_t i = 0; i < std::ssize(batch_.tokens); ++i) {
    tensors.push_back(Tensor::Of<float>({vectors.width}, vectors.Row(i)));
  }
  return tensors;
}

absl::Status PredictTexts::AddSpans(const text::Classifier& classifier,
                                    const std::vector<Tensor>& logits,
                                    v1::PredictResponse& response) const {
  RAGTIME_ASSIGN_OR_RETURN(const auto all, FindSpans(classifier, batch_, logits));
  for (const std::vector<LabelledSpan>& of_text : all) {
    v1::Spans& spans = *response.add_spans();
    for (const LabelledSpan& found : of_text) {
      v1::Span& span = *spans.add_spans();
      span.set_label(std::string(found.entity.label));
      span.set_score(found.entity.score);
      span.set_text(std::string(found.text));
      span.set_start(found.start);
      span.set_end(found.end);
      span.set_in_pair(found.entity.in_pair);
    }
  }
  return absl::OkStatus();
}

}  // namespace ragtime
