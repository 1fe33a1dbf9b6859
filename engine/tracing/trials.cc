#include "engine/tracing/trials.h"

#include <algorithm>

namespace ragtime {

std::vector<ValueInfo> InputInfos(const Signature& signature,
                                  absl::FunctionRef<Dim(InputAxis)> size_of) {
  std::vector<ValueInfo> infos;
  for (int input = 0; input < std::ssize(signature.inputs); ++input) {
    const TensorSpec& spec = signature.inputs[input];
    ValueInfo& info = infos.emplace_back(ValueInfo{.dtype = spec.dtype, .has_rank = spec.has_rank});
    for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
      const bool is_fixed = spec.shape[axis] != TensorSpec::kDynamic;
      info.shape.push_back(is_fixed ? Dim(spec.shape[axis]) : size_of({input, axis}));
    }
  }
  return infos;
}

std::optional<std::vector<ValueInfo>> Trials::AllValues(absl::Span<const InputAxis> chosen,
                                                        int64_t length,
                                                        int64_t other_length) const {
  Symbols symbols;
  const auto own_size = [&](InputAxis at) -> Dim {
    const TensorSpec& spec = signature_.inputs[at.input];
    if (spec.shape[at.axis] != TensorSpec::kDynamic) return spec.shape[at.axis];
    if (at.axis == spec.batch_axis) return 1;
    if (std::ranges::count(chosen, at) > 0) return length;
    if (at.axis == spec.sequence_axis) return spec.is_past ? 0 : other_length;
    return symbols.Fresh(Dim::kOtherAxis);
  };
  const std::vector<ValueInfo> inputs = InputInfos(signature_, [&](InputAxis at) {
    const TensorSpec& spec = signature_.inputs[at.input];
    if (!spec.spans || at.axis != spec.sequence_axis) return own_size(at);
    Dim sum = spec.spans->fixed;
    for (const InputAxis part : spec.spans->parts) sum = sum + own_size(part);
    return sum;
  });
  absl::StatusOr<std::vector<ValueInfo>> values = plan_.InferValues(inputs, symbols);
  if (!values.ok()) return std::nullopt;
  return *std::move(values);
}

std::optional<std::vector<ValueInfo>> Trials::Run(absl::Span<const InputAxis> chosen,
                                                  int64_t length, int64_t other_length) const {
  const std::optional<std::vector<ValueInfo>> values = AllValues(chosen, length, other_length);
  if (!values) return std::nullopt;
  std::vector<ValueInfo> outputs;
  for (const ValueId id : plan_.outputs()) outputs.push_back((*values)[id]);
  return outputs;
}

// Starts from a huge length, and halves it until the shape rules accept it. The limit then lies
// between that length and its double, where a binary search finds it. A model without a limit takes
// one trial.
std::optional<int64_t> Trials::FindMaxLength() const {
  constexpr int64_t kPracticallyUnlimited = 1 << 20;
  const auto works = [&](int64_t length) { return Run({}, length, length).has_value(); };
  int64_t accepted = kPracticallyUnlimited;
  while (accepted > 0 && !works(accepted)) accepted /= 2;
  if (accepted == 0 || accepted == kPracticallyUnlimited) return std::nullopt;
  for (int64_t stride = accepted / 2; stride > 0; stride /= 2) {
    if (works(accepted + stride)) accepted += stride;
  }
  return accepted;
}

bool Trials::ShapesFollowFromInputShapes(bool all_values) const {
  std::vector<InputAxis> dynamic;
  for (int input = 0; input < std::ssize(signature_.inputs); ++input) {
    const TensorSpec& spec = signature_.inputs[input];
    for (int axis = 0; axis < std::ssize(spec.shape) && !spec.is_past; ++axis) {
      dynamic.push_back({input, axis});
    }
  }
  const std::optional<std::vector<ValueInfo>> values =
      all_values ? AllValues(dynamic, TypicalLength(), TypicalLength())
                 : Run(dynamic, TypicalLength(), TypicalLength());
  const auto is_static = [](const ValueInfo& info) { return info.StaticShape().has_value(); };
  return values && std::ranges::all_of(*values, is_static);
}

int64_t Trials::TypicalLength() const {
  constexpr int64_t kEnoughForAudio = 1024;
  return std::min(signature_.max_length.value_or(kEnoughForAudio), kEnoughForAudio);
}

}  // namespace ragtime
