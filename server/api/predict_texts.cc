#include "server/api/predict_texts.h"

#include <algorithm>

#include "base/status.h"
#include "engine/tensor/padding.h"

namespace ragtime {
namespace {

constexpr const char* kEmbedding = "ragtime.embedding";
constexpr const char* kOffsets = "ragtime.offsets";
constexpr const char* kSpans = "ragtime.spans";
constexpr const char* kSparseEmbedding = "ragtime.sparse_embedding";
constexpr const char* kTokenIds = "ragtime.token_ids";

bool LabelsTokens(const text::TextModel& model) {
  return model.classifier.ok() && model.classifier->labels_tokens;
}

Tensor IdsOf(const text::Tokens& tokens) {
  std::vector<int64_t> ids;
  for (const text::Token& token : tokens) ids.push_back(token.id);
  return Tensor::Of<int64_t>({std::ssize(ids)}, ids);
}

absl::Status AddPadded(const v1::RequestedOutput& requested, std::vector<Tensor> tensors,
                       std::vector<PredictTexts::Output>& outputs) {
  TensorSpec spec = {.dtype = tensors[0].dtype(), .shape = tensors[0].shape()};
  if (requested.name() != kEmbedding) spec.sequence_axis = 0;
  RAGTIME_ASSIGN_OR_RETURN(Tensor padding,
                           Within("output " + Quoted(requested.name()),
                                  PaddingScalar(spec.dtype, requested.padding_value())));
  RAGTIME_ASSIGN_OR_RETURN(PaddedOutput values, PaddedOutput::Of(spec, std::move(tensors), {}));
  outputs.push_back(
      {requested.name(), std::move(values), std::move(padding), !requested.omit_mask()});
  return absl::OkStatus();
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
  return name == kEmbedding || name == kOffsets || name == kSpans || name == kSparseEmbedding ||
         name == kTokenIds;
}

int64_t PredictTexts::CountReplyBytes(const text::TextModel& model,
                                      const v1::PredictRequest& message) const {
  // A span, as an object and then as JSON, takes less than this many times what its token does.
  constexpr int64_t kSpanToToken = 12;
  const auto names = [&](const char* name) {
    return std::ranges::count(message.outputs(), name, &v1::RequestedOutput::name) > 0;
  };
  int64_t bytes = 0;
  if (message.gradient().method() != v1::Gradient::PLAIN || names("ragtime.scores"))
    bytes += kSpanToToken * model.CostOf(batch_).kept_bytes;
  if (model.sparse_embedder.ok() && names(kSparseEmbedding))
    bytes += std::ssize(batch_.inputs) * model.sparse_embedder->most_bytes();
  return bytes;
}

bool PredictTexts::IsSelected(std::string_view name) const {
  return std::ranges::count(selected_, name, &v1::RequestedOutput::name) > 0;
}

absl::Status PredictTexts::Select(const text::TextModel& model,
                                  const v1::RequestedOutput& requested) {
  const std::string& name = requested.name();
  if (IsSelected(name)) return Invalid("{:?} is asked for twice", name);
  if (requested.reduction() != v1::NONE || (requested.normalize() && name != kEmbedding) ||
      (requested.nonzeros() && name != kSparseEmbedding)) {
    return Invalid("output {:?} cannot be reduced", name);
  }
  if (name == kEmbedding) RAGTIME_RETURN_IF_ERROR(model.embedder.status());
  if (name == kSparseEmbedding) RAGTIME_RETURN_IF_ERROR(model.sparse_embedder.status());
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
  if (IsSelected(kSparseEmbedding)) requests.push_back(model.sparse_embedder->output_request());
  if (IsSelected(kEmbedding)) requests.push_back(model.embedder->output_request());
  if (IsSelected(kSpans)) requests.push_back({model.classifier->output});
}

const std::vector<Tensor>& PredictTexts::ResultsFor(std::string_view name,
                                                    const Results& results) const {
  auto found = results.rbegin();
  for (const char* later : {kSpans, kEmbedding}) {
    if (name == later) break;
    if (IsSelected(later)) ++found;
  }
  return *found;
}

absl::StatusOr<std::vector<PredictTexts::Output>> PredictTexts::Finish(
    const text::TextModel& model, const Results& results, v1::PredictResponse& response) const {
  std::vector<Output> outputs;
  for (const v1::RequestedOutput& requested : selected_) {
    if (requested.name() == kSpans) {
      RAGTIME_RETURN_IF_ERROR(AddSpans(*model.classifier, ResultsFor(kSpans, results), response));
      continue;
    }
    if (requested.name() != kSparseEmbedding) {
      RAGTIME_RETURN_IF_ERROR(AddPadded(requested, TensorsOf(model, requested, results), outputs));
      continue;
    }
    std::vector<Tensor> values, indices;
    for (size_t i = 0; i < batch_.tokens.size(); ++i) {
      const text::SparseEmbedding terms = model.sparse_embedder->Embed(
          ResultsFor(kSparseEmbedding, results)[i], std::ssize(batch_.tokens[i]));
      values.push_back(Tensor::Of<float>({std::ssize(terms.values)}, terms.values));
      indices.push_back(Tensor::Of<int64_t>({std::ssize(terms.indices), 1}, terms.indices));
    }
    v1::RequestedOutput of_indices = requested;
    of_indices.set_name(requested.name() + ".indices");
    of_indices.clear_padding_value();
    RAGTIME_RETURN_IF_ERROR(AddPadded(requested, std::move(values), outputs));
    RAGTIME_RETURN_IF_ERROR(AddPadded(of_indices, std::move(indices), outputs));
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
      model.embedder->Embed(batch_, ResultsFor(kEmbedding, results), options);
  for (int64_t i = 0; i < std::ssize(batch_.tokens); ++i) {
    tensors.push_back(Tensor::Of<float>({vectors.width}, vectors.Row(i)));
  }
  return tensors;
}

void PredictTexts::AddAttributions(const text::TextModel& model, int output,
                                   const std::vector<Tensor>& scores,
                                   const std::vector<Tensor>* elements,
                                   v1::PredictResponse& response) const {
  const bool has_labels =
      elements != nullptr && model.classifier.ok() && model.classifier->output == output;
  for (size_t i = 0; i < scores.size(); ++i) {
    const text::TextInput& input = batch_.inputs[i];
    const text::Tokens& tokens = batch_.tokens[i];
    const Tensor offsets = OffsetsOf(input, tokens);
    v1::Spans& spans = *response.add_attributions();
    // A model of fixed length has padding after the tokens.
    for (int64_t t = 0; t < std::min(std::ssize(tokens), scores[i].size()); ++t) {
      v1::Span& span = *spans.add_spans();
      if (has_labels)
        span.set_label(model.classifier->labels[(*elements)[i].IntAt((*elements)[i].size() - 1)]);
      span.set_score(static_cast<float>(scores[i].DoubleAt(t)));
      span.set_text(std::string(
          tokens[t].bytes.In(tokens[t].in_pair ? input.pair.value_or("") : input.text)));
      span.set_start(offsets.data<int32_t>()[2 * t]);
      span.set_end(offsets.data<int32_t>()[2 * t + 1]);
      span.set_in_pair(tokens[t].in_pair);
    }
  }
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
