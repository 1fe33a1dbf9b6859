#include "server/api/predict_gradient.h"

#include <algorithm>

#include "base/status.h"
#include "server/core/tensor_parsing.h"

namespace ragtime {
namespace {

using Own = GradientModelOutput;

constexpr int kUsualPoints = 32;

// A copy does not hold on to the memory of the first round.
Tensor CopyOf(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(),
          Buffer::Adopt(std::string(tensor.data<char>(), tensor.byte_size()))};
}

}  // namespace

absl::StatusOr<PredictGradient> PredictGradient::Read(const v1::Gradient& message,
                                                      const Signature& signature) {
  PredictGradient gradient;
  gradient.message_ = message;
  RAGTIME_ASSIGN_OR_RETURN(gradient.path_,
                           GradientPath::Find(signature, message.input(), message.output()));
  gradient.first_output_ = static_cast<int>(signature.outputs.size());
  if (!v1::Gradient::Method_IsValid(message.method()))
    return Invalid("there is no method {} for a gradient", int{message.method()});
  if (message.method() == v1::Gradient::INTEGRATED) {
    gradient.integration_.emplace(message.points() > 0 ? message.points() : kUsualPoints);
  } else if (message.points() != 0) {
    return Invalid("a gradient has points only if its method is integrated");
  }

  const TensorSpec& output = signature.outputs[gradient.path_.output];
  gradient.sequence_axis_ = output.SequenceAxisWithinSequence();
  int least = message.elements().empty() ? 0 : kMaxRank;
  for (const v1::Element& element : message.elements()) {
    least = std::min(least, element.indices_size());
    if (output.has_rank && element.indices_size() > std::ssize(output.SequenceShape())) {
      return Invalid("the gradient's element has {} indices, but output {:?} has the shape {}",
                     element.indices_size(), output.name, ToString(output.SequenceShape()));
    }
  }
  if (gradient.sequence_axis_ && least <= *gradient.sequence_axis_) {
    return Invalid(
        "output {:?} has values for each step, along axis {} of {}, so the gradient's element must "
        "say which step is meant. An index of -1 is the last",
        output.name, *gradient.sequence_axis_, ToString(output.SequenceShape()));
  }
  return gradient;
}

bool PredictGradient::IsDefault(int output) const {
  const int own = output - first_output_;
  return own == Own::kElement || own == Own::kValue ||
         own == (gives_scores() ? Own::kScores : Own::kGradient) ||
         (own == Own::kBaselineValue && integrates());
}

absl::Status PredictGradient::CheckAvailable(const OutputRequest& request) const {
  if (!integrates()) {
    if (request.output != OutputIndex(Own::kBaselineValue)) return absl::OkStatus();
    return Invalid("only integrated gradients have a baseline");
  }
  if (IsDefault(request.output) && request.reduction.changes_nothing()) return absl::OkStatus();
  return Invalid(
      "integrated gradients give only ragtime.scores, ragtime.element, ragtime.value and "
      "ragtime.baseline_value, without a reduction");
}

// The items share their sequence's tensors. Too many of them are refused before they are made.
int64_t PredictGradient::CountItemBytes(const Signature& signature, int64_t sequences,
                                        const Limits& limits) const {
  const int64_t items = integrates() ? sequences * integration_->items_per_sequence() : 0;
  const int64_t tensors = std::ssize(signature.inputs) + 2 * int64_t{GradientModelInput::kCount};
  return items > limits.sequences ? 0 : items * tensors * int64_t{sizeof(Tensor)};
}

absl::Status PredictGradient::AddInputs(const Limits& limits,
                                        std::vector<std::vector<Tensor>>& sequences) const {
  int64_t count = 0;
  for (const std::vector<Tensor>& list : sequences) count = std::max(count, std::ssize(list));
  const int given = message_.elements_size();
  if (given > 1 && given != count)
    return Invalid("the gradient has {} elements, but there are {} sequences", given, count);
  if (integrates()) {
    RAGTIME_RETURN_IF_ERROR(
        Within("each point of an integrated gradient counts as a sequence",
               CheckSequenceCount(count * integration_->items_per_sequence(), limits.sequences)));
  }
  std::vector<Tensor> elements;
  for (int n = 0; n < count; ++n) {
    const Ints indices = given > 0 ? message_.elements(n % given).indices() : Ints();
    elements.push_back(Tensor::Of<int64_t>({std::ssize(indices)}, indices));
  }
  sequences.push_back(std::move(elements));
  sequences.emplace_back(count, Tensor::Of<double>({}, {1}));
  return absl::OkStatus();
}

absl::Status PredictGradient::SkipPadding(const Signature& signature, SequenceItems& items) const {
  if (!sequence_axis_) return absl::OkStatus();
  const int axis = *signature.outputs[path_.output].sequence_axis;
  for (size_t n = 0; n < items.masks.size(); ++n) {
    Tensor& element =
        items.items[n].end()[GradientModelInput::kElement - GradientModelInput::kCount];
    int64_t& step = element.mutable_data<int64_t>()[*sequence_axis_];
    if (step >= 0 || step < -kMaxElements) continue;
    RAGTIME_RETURN_IF_ERROR(items.masks[n].CheckReducible(signature, path_.output, axis));
    const std::optional<int64_t> last = items.masks[n].OutermostRealStep(path_.output, axis, true);
    if (!last) return Invalid("sequence {}: its last real step is not known", n);
    step += *last + 1;
  }
  return absl::OkStatus();
}

void PredictGradient::StartRounds(Request& request) {
  wanted_ =
      std::exchange(request.outputs, {{OutputIndex(Own::kElement)}, {OutputIndex(Own::kValue)}});
}

bool PredictGradient::NextRound(const Results& results, Request& request) {
  if (!elements_.empty()) return false;
  std::ranges::transform(results[0], std::back_inserter(elements_), CopyOf);
  std::ranges::transform(results[1], std::back_inserter(values_), CopyOf);
  std::vector<Item> points;
  for (size_t n = 0; n < elements_.size(); ++n)
    integration_->AddItems(request.items[n], elements_[n], points);
  request.items = std::move(points);
  request.outputs = {{OutputIndex(Own::kScores)}, {OutputIndex(Own::kBaselineValue)}};
  for (OutputRequest& each : request.outputs) each.is_sent = false;
  request.masks.clear();
  request.of_sequences = false;
  return true;
}

absl::StatusOr<Results> PredictGradient::Finish(const Results& results) const {
  std::vector<Tensor> all[Own::kCount];
  all[Own::kElement] = elements_;
  all[Own::kValue] = values_;
  const int64_t count = integration_->items_per_sequence();
  for (size_t first = 0; first < results[0].size(); first += count) {
    RAGTIME_ASSIGN_OR_RETURN(
        all[Own::kScores].emplace_back(),
        integration_->Mean(absl::MakeConstSpan(results[0]).subspan(first, count)));
    all[Own::kBaselineValue].push_back(results[1][first]);
  }
  Results wanted;
  for (const OutputRequest& request : wanted_)
    wanted.push_back(all[request.output - first_output_]);
  return wanted;
}

}  // namespace ragtime
