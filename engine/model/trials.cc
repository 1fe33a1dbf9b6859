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

std::optional<std::vector<Fact>> Trials::Run(absl::Span<const InputAxis> chosen, int64_t length,
                                             int64_t other_length) const {
  Symbols symbols;
  const std::vector<Fact> inputs = InputFacts(signature_, [&](InputAxis at) -> Dim {
    const Port& port = signature_.inputs[at.input];
    if (at.axis == port.batch_axis) return 1;
    if (std::ranges::count(chosen, at) > 0) return length;
    if (at.axis == port.sequence_axis) return port.is_past ? 0 : other_length;
    return symbols.Fresh(Dim::kOtherAxis);
  });
  absl::StatusOr<std::vector<Fact>> outputs = plan_.Infer(inputs, symbols);
  if (!outputs.ok()) return std::nullopt;
  return *std::move(outputs);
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

bool Trials::ShapesDecideOutputs() const {
  std::vector<InputAxis> open;
  for (int input = 0; input < std::ssize(signature_.inputs); ++input) {
    const Port& port = signature_.inputs[input];
    for (int axis = 0; axis < std::ssize(port.shape) && !port.is_past; ++axis) {
      open.push_back({input, axis});
    }
  }
  const std::optional<std::vector<Fact>> outputs = Run(open, UsualLength(), UsualLength());
  const auto is_static = [](const Fact& fact) { return fact.StaticShape().has_value(); };
  return outputs && std::ranges::all_of(*outputs, is_static);
}

int64_t Trials::UsualLength() const {
  constexpr int64_t kEnoughForSound = 1024;
  return std::min(signature_.max_length.value_or(kEnoughForSound), kEnoughForSound);
}

}  // namespace ragtime
