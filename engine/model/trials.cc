#include "engine/model/trials.h"

#include <algorithm>

namespace ragtime {

std::vector<Fact> InputFacts(const Signature& signature,
                             absl::FunctionRef<Dim(InputAxis)> size_of) {
  std::vector<Fact> facts;
  for (int input = 0; input < std::ssize(signature.inputs); ++input) {
    const Port& port = signature.inputs[input];
    Fact& fact = facts.emplace_back(Fact{.dtype = port.dtype, .has_rank = port.has_rank});
    for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
      const bool is_fixed = port.shape[axis] != Port::kDynamic;
      fact.shape.push_back(is_fixed ? Dim(port.shape[axis]) : size_of({input, axis}));
    }
  }
  return facts;
}

std::optional<std::vector<Fact>> Trials::AllValues(absl::Span<const InputAxis> chosen,
                                                   int64_t length, int64_t other_length) const {
  Symbols symbols;
  const auto own_size = [&](InputAxis at) -> Dim {
    const Port& port = signature_.inputs[at.input];
    if (port.shape[at.axis] != Port::kDynamic) return port.shape[at.axis];
    if (at.axis == port.batch_axis) return 1;
    if (std::ranges::count(chosen, at) > 0) return length;
    if (at.axis == port.sequence_axis) return port.is_past ? 0 : other_length;
    return symbols.Fresh(Dim::kOtherAxis);
  };
  const std::vector<Fact> inputs = InputFacts(signature_, [&](InputAxis at) {
    const Port& port = signature_.inputs[at.input];
    if (!port.spans || at.axis != port.sequence_axis) return own_size(at);
    Dim sum = port.spans->fixed;
    for (const InputAxis part : port.spans->parts) sum = sum + own_size(part);
    return sum;
  });
  absl::StatusOr<std::vector<Fact>> values = plan_.InferValues(inputs, symbols);
  if (!values.ok()) return std::nullopt;
  return *std::move(values);
}

std::optional<std::vector<Fact>> Trials::Run(absl::Span<const InputAxis> chosen, int64_t length,
                                             int64_t other_length) const {
  const std::optional<std::vector<Fact>> values = AllValues(chosen, length, other_length);
  if (!values) return std::nullopt;
  std::vector<Fact> outputs;
  for (const ValueId id : plan_.outputs()) outputs.push_back((*values)[id]);
  return outputs;
}

// Halves the length until the shape rules take it, and then bisects.
std::optional<int64_t> Trials::FindMaxLength() const {
  constexpr int64_t kAsGoodAsEndless = 1 << 20;
  const auto works = [&](int64_t length) { return Run({}, length, length).has_value(); };
  int64_t good = kAsGoodAsEndless;
  while (good > 0 && !works(good)) good /= 2;
  if (good == 0 || good == kAsGoodAsEndless) return std::nullopt;
  for (int64_t stride = good / 2; stride > 0; stride /= 2) {
    if (works(good + stride)) good += stride;
  }
  return good;
}

bool Trials::ShapesDecide(bool all_values) const {
  std::vector<InputAxis> open;
  for (int input = 0; input < std::ssize(signature_.inputs); ++input) {
    const Port& port = signature_.inputs[input];
    for (int axis = 0; axis < std::ssize(port.shape) && !port.is_past; ++axis) {
      open.push_back({input, axis});
    }
  }
  const std::optional<std::vector<Fact>> values =
      all_values ? AllValues(open, UsualLength(), UsualLength())
                 : Run(open, UsualLength(), UsualLength());
  const auto is_static = [](const Fact& fact) { return fact.StaticShape().has_value(); };
  return values && std::ranges::all_of(*values, is_static);
}

int64_t Trials::UsualLength() const {
  constexpr int64_t kEnoughForSound = 1024;
  return std::min(signature_.max_length.value_or(kEnoughForSound), kEnoughForSound);
}

}  // namespace ragtime
