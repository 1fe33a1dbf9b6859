#include "server/api/predict.h"

#include <algorithm>

#include "engine/model/items.h"
#include "engine/model/padded_output.h"
#include "engine/tensor/padding.h"
#include "server/api/predict_inputs.h"
#include "server/core/tensor_parsing.h"
#include "server/repository/derived_models.h"

namespace ragtime {
namespace {

absl::StatusOr<Reduction> DecodeReduction(const v1::RequestedOutput& requested) {
  static_assert(int{v1::MEAN} == Reduction::kMean && int{v1::ARGMAX} == Reduction::kArgmax);
  if (!v1::Reduction_IsValid(requested.reduction())) {
    return Invalid("there is no reduction {}", int{requested.reduction()});
  }
  return Reduction{static_cast<Reduction::Kind>(requested.reduction()), requested.normalize(),
                   requested.padding_value(),
                   requested.nonzeros() ? Reduction::kNonzeroValues : Reduction::kAllValues};
}

absl::Status CheckReducible(const Signature& signature, const OutputRequest& output_request,
                            const std::vector<ItemMasks>& masks) {
  const TensorSpec& spec = signature.outputs[output_request.output];
  const int rank = static_cast<int>(spec.shape.size());
  for (const std::optional<int> axis : {output_request.reduction.Axis(spec, rank),
                                        output_request.reduction.NormalizedAxis(spec, rank)}) {
    if (!axis) continue;
    for (size_t n = 0; n < masks.size(); ++n) {
      const absl::Status status = masks[n].CheckReducible(signature, output_request.output, *axis);
      if (!status.ok())
        return Within(fmt::format("output {:?}, sequence {}", spec.name, n), status);
    }
  }
  return absl::OkStatus();
}

v1::Output Describe(const std::string& name, const PaddedOutput& padded) {
  v1::Output output;
  output.set_name(name);
  output.set_datatype(std::string(DTypeName(padded.sequences()[0].dtype())));
  output.mutable_shape()->Add(padded.shape().begin(), padded.shape().end());
  for (const Tensor& sequence : padded.sequences()) {
    output.add_sequence_shapes()->mutable_sizes()->Add(sequence.shape().begin(),
                                                       sequence.shape().end());
  }
  output.set_sequence_axis(padded.sequence_axis().value_or(-1) + 1);
  return output;
}

}  // namespace

absl::StatusOr<Chunk> PredictCodec::ReadChunk() const {
  return Chunk{.id = message_.sequence_id(),
               .version = message_.version(),
               .starts = message_.sequence_start(),
               .ends = message_.sequence_end(),
               .number = message_.sequence_chunk(),
               .has_inputs = !message_.inputs().empty() || !message_.texts().empty()};
}

// A gradient takes its inputs dense.
absl::StatusOr<std::optional<Derivation>> PredictCodec::FindDerivation(const Servable& servable) {
  if (message_.has_gradient()) {
    if (!message_.sequence_id().empty()) return Invalid("a chunk of a sequence has no gradient");
    RAGTIME_ASSIGN_OR_RETURN(
        gradient_, PredictGradient::Read(message_.gradient(), servable.model->signature()));
    return Derivation{.gradient = gradient_->path()};
  }
  if (HasSparseSequences(message_)) sparse_inputs_ = servable.derived->sparse_inputs();
  if (sparse_inputs_.empty()) return std::nullopt;
  // A dense sequence would take the sparse ones' product, and lose the bits that it has alone.
  const Target& target = servable.model->plan().target();
  if ((target.precision != DType::kFloat32 || target.device != nullptr) &&
      MixesSparseAndDense(message_)) {
    return Invalid(
        "sparse and dense sequences cannot share a request, since this model multiplies only the "
        "sparse ones in FP32 on the CPU");
  }
  return Derivation{.sparse_inputs = sparse_inputs_};
}

text::TextBatch* PredictCodec::texts() {
  if (!texts_ && !message_.texts().empty()) texts_.emplace(message_);
  return texts_ ? &texts_->batch() : nullptr;
}

int64_t PredictCodec::AddedBytes(const Servable& servable, const Limits& limits) const {
  const Signature& signature = servable.model->signature();
  int64_t bytes = CountAddedBytes(signature, sparse_inputs_, message_);
  int64_t count = 0;
  for (const v1::Input& input : message_.inputs())
    count = std::max<int64_t>(count, input.sequences_size());
  if (texts_ && servable.text.ok()) {
    count = std::ssize(texts_->batch().inputs);
    bytes += texts_->CountReplyBytes(TextModelOf(servable), message_);
  }
  return bytes + (gradient_ ? gradient_->CountItemBytes(signature, count, limits) : 0);
}

absl::StatusOr<SequenceItems> PredictCodec::DecodeItems(const Servable& servable,
                                                        const Limits& limits,
                                                        v1::PredictRequest& message) {
  if (supplied_item_) return SequenceItems{{*std::move(supplied_item_)}};
  std::vector<std::vector<Tensor>> sequences;
  if (texts_) {
    if (!message.inputs().empty()) return Invalid("a request has texts or inputs, but not both");
    sequences = TextModelOf(servable).inputs.Sequences(texts_->batch().tokens);
  } else if (message.has_truncate() || !message.prompt_name().empty()) {
    return Invalid("truncate and prompt_name are only for texts, and the request has none");
  } else {
    RAGTIME_ASSIGN_OR_RETURN(
        sequences, DecodeInputs(servable.model->signature(), sparse_inputs_, limits, message));
  }
  if (gradient_) RAGTIME_RETURN_IF_ERROR(gradient_->AddInputs(limits, sequences));
  const Model& model = *ModelOf(servable);
  RAGTIME_ASSIGN_OR_RETURN(SequenceItems items, ItemsFromSequences(model, std::move(sequences)));
  if (gradient_) RAGTIME_RETURN_IF_ERROR(gradient_->SkipPadding(model.signature(), items));
  return items;
}

absl::StatusOr<Request> PredictCodec::Decode(const Servable& servable, const Limits& limits) {
  v1::PredictRequest message = std::move(message_);
  const Signature& signature = ModelOf(servable)->signature();
  if (message.outputs().empty()) message.add_outputs();  // An empty name stands for all outputs.
  for (const v1::RequestedOutput& requested : message.outputs()) {
    RAGTIME_RETURN_IF_ERROR(SelectOutputs(servable, requested));
  }
  if (texts_ && !gradient_ &&
      std::ranges::count(message.outputs(), "", &v1::RequestedOutput::name) > 0) {
    texts_->SelectDefault(TextModelOf(servable));
  }

  RAGTIME_ASSIGN_OR_RETURN(SequenceItems items, DecodeItems(servable, limits, message));
  filled_in_ = std::move(items.filled_in);
  masks_ = std::move(items.masks);
  min_shapes_ = std::move(items.min_shapes);
  for (const SelectedOutput& selected : selected_) {
    RAGTIME_RETURN_IF_ERROR(CheckReducible(signature, selected.output_request, masks_));
  }
  Request request = {.model = ModelOf(servable),
                     .items = std::move(items.items),
                     .of_sequences = true,
                     .queueing = servable.config.QueueingFor(message.priority(), 0),
                     .masks = masks_};
  for (const SelectedOutput& selected : selected_)
    request.outputs.push_back(selected.output_request);
  if (texts_) texts_->AddRequests(TextModelOf(servable), request.outputs);
  if (!TakesRounds()) return request;
  if (request.outputs.size() > selected_.size())
    return Invalid("integrated gradients give no embeddings and no labelled spans");
  gradient_->StartRounds(request);
  return request;
}

absl::Status PredictCodec::SelectOutputs(const Servable& servable,
                                         const v1::RequestedOutput& requested) {
  const Signature& signature = ModelOf(servable)->signature();
  if (PredictTexts::IsOwnOutput(requested.name()) && !signature.FindOutput(requested.name()).ok()) {
    if (!texts_) return Invalid("output {:?} is only for a request with texts", requested.name());
    return texts_->Select(TextModelOf(servable), requested);
  }
  if (!requested.name().empty()) {
    RAGTIME_RETURN_IF_ERROR(signature.FindOutput(requested.name()).status());
  }
  RAGTIME_ASSIGN_OR_RETURN(const Reduction reduction, DecodeReduction(requested));
  const auto has_steps = [](const TensorSpec& spec) { return spec.sequence_axis.has_value(); };
  // Pooling that names no output leaves the outputs without a sequence axis as they are.
  const bool pools_some = requested.name().empty() && reduction.pools() &&
                          std::ranges::any_of(signature.outputs, has_steps);
  for (int i = 0; i < std::ssize(signature.outputs); ++i) {
    const TensorSpec& spec = signature.outputs[i];
    const bool is_default = gradient_ ? gradient_->IsDefault(i) : !spec.is_state;
    if (requested.name().empty() ? !is_default : requested.name() != spec.name) continue;
    OutputRequest output_request = {i, reduction};
    if (pools_some && !has_steps(spec)) output_request.reduction.kind = Reduction::kNone;
    absl::Status status = Select(spec, output_request, !requested.omit_mask());
    // An argmax comes with a second output, NAME.score.
    if (status.ok() && reduction.kind == Reduction::kArgmax) {
      output_request.reduction.kind = Reduction::kScore;
      status = Select(spec, output_request, !requested.omit_mask());
    }
    if (status.ok() && requested.nonzeros()) {
      output_request.reduction.part = Reduction::kNonzeroIndices;
      status = Select(spec, output_request, !requested.omit_mask());
    }
    if (!status.ok()) return Within(fmt::format("output {:?}", spec.name), status);
  }
  return absl::OkStatus();
}

absl::Status PredictCodec::Select(const TensorSpec& spec, const OutputRequest& output_request,
                                  bool mask) {
  if (gradient_) RAGTIME_RETURN_IF_ERROR(gradient_->CheckAvailable(output_request));
  RAGTIME_ASSIGN_OR_RETURN(TensorSpec reduced, output_request.reduction.After(spec));
  if (output_request.reduction.kind == Reduction::kScore) reduced.name += ".score";
  const bool is_indices = output_request.reduction.part == Reduction::kNonzeroIndices;
  if (is_indices) reduced.name += ".indices";
  if (std::ranges::any_of(selected_,
                          [&](const SelectedOutput& c) { return c.spec.name == reduced.name; })) {
    return Invalid("{:?} is asked for twice", reduced.name);
  }
  RAGTIME_ASSIGN_OR_RETURN(
      Tensor padding,
      PaddingScalar(reduced.dtype, is_indices ? 0 : output_request.reduction.if_empty));
  selected_.push_back({output_request, std::move(reduced), std::move(padding), mask});
  return absl::OkStatus();
}

absl::StatusOr<Reply> PredictCodec::Encode(const Servable& servable, const Limits& limits,
                                           Results results) const {
  v1::PredictResponse response;
  response.set_model(servable.name);
  response.set_version(servable.version);
  for (const std::string& name : filled_in_) response.add_filled_inputs(name);
  if (TakesRounds()) {
    RAGTIME_ASSIGN_OR_RETURN(results, gradient_->Finish(results));
  }
  if (texts_ && gradient_) AddAttributions(servable, results, response);
  std::vector<OutputData> outputs;
  for (size_t i = 0; i < selected_.size(); ++i) {
    absl::StatusOr<OutputData> data =
        DataOf(ModelOf(servable)->signature(), selected_[i], std::move(results[i]));
    if (!data.ok())
      return Within(fmt::format("output {:?}", selected_[i].spec.name), data.status());
    outputs.push_back(*std::move(data));
  }
  if (texts_) {
    RAGTIME_ASSIGN_OR_RETURN(const std::vector<PredictTexts::Output> own,
                             texts_->Finish(TextModelOf(servable), results, response));
    for (const auto& [name, values, padding, sends_mask] : own) {
      outputs.push_back({Describe(name, values), ValueBytes(values, padding)});
      if (sends_mask && values.sequence_axis()) outputs.back().mask = MaskBytes(values);
    }
  }
  int64_t bytes = 0;
  for (const OutputData& each : outputs)
    bytes += each.values.size + (each.mask ? each.mask->size : 0);
  RAGTIME_RETURN_IF_ERROR(CheckReplySize(bytes, limits.reply_bytes));
  return Write(response, std::move(outputs));
}

void PredictCodec::AddAttributions(const Servable& servable, const Results& results,
                                   v1::PredictResponse& response) const {
  const auto find = [&](int own) -> const std::vector<Tensor>* {
    for (size_t i = 0; i < selected_.size(); ++i) {
      const OutputRequest& each = selected_[i].output_request;
      if (each.output == gradient_->OutputIndex(own) && each.reduction.changes_nothing())
        return &results[i];
    }
    return nullptr;
  };
  if (const std::vector<Tensor>* scores = find(GradientModelOutput::kScores)) {
    texts_->AddAttributions(TextModelOf(servable), gradient_->path().output, *scores,
                            find(GradientModelOutput::kElement), response);
  }
}

absl::StatusOr<PredictCodec::OutputData> PredictCodec::DataOf(const Signature& signature,
                                                              const SelectedOutput& selected,
                                                              std::vector<Tensor> results) const {
  const TensorSpec& unreduced = signature.outputs[selected.output_request.output];
  RAGTIME_ASSIGN_OR_RETURN(
      PaddedOutput padded,
      PaddedOutput::Of(selected.spec, std::move(results),
                       {.min_shape = MinShape(unreduced, selected.output_request)}));
  OutputData data = {Describe(selected.spec.name, padded)};
  if (selected.sends_mask && padded.sequence_axis()) {
    const bool has_steps = selected.output_request.reduction.part == Reduction::kAllValues;
    data.mask =
        has_steps ? MaskOf(padded, unreduced, selected.output_request.output) : MaskBytes(padded);
  }
  data.values = ValueBytes(std::move(padded), selected.padding);
  return data;
}

Reply PredictCodec::Write(const v1::PredictResponse& response,
                          std::vector<OutputData> outputs) const {
  Reply reply(response.SerializeAsString());
  for (OutputData& output : outputs) {
    auto [description, values, mask] = std::move(output);
    Reply fields(description.SerializeAsString());
    if (mask)
      fields.Append(AsProtobufField(v1::Output::kMaskFieldNumber, std::move(*mask).ToReply()));
    fields.Append(AsProtobufField(v1::Output::kDataFieldNumber, std::move(values).ToReply()));
    reply.Append(AsProtobufField(v1::PredictResponse::kOutputsFieldNumber, std::move(fields)));
  }
  return reply;
}

Shape PredictCodec::MinShape(const TensorSpec& unreduced,
                             const OutputRequest& output_request) const {
  if (min_shapes_.empty() || output_request.reduction.part != Reduction::kAllValues) return {};
  Shape shape = min_shapes_[output_request.output];
  const std::optional<int> reduced_axis =
      output_request.reduction.Axis(unreduced, static_cast<int>(shape.size()));
  if (reduced_axis) shape.erase(shape.begin() + *reduced_axis);
  return shape;
}

TensorBytes PredictCodec::MaskOf(const PaddedOutput& padded, const TensorSpec& unreduced,
                                 int output) const {
  std::vector<std::vector<bool>> real;
  for (size_t n = 0; n < masks_.size(); ++n) {
    const int64_t length = padded.sequences()[n].shape()[*padded.sequence_axis()];
    real.push_back(masks_[n].Along(output, *unreduced.sequence_axis, length));
  }
  return MaskBytes(padded, std::move(real));
}

}  // namespace ragtime
