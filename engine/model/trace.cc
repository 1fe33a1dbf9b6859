#include "engine/model/trace.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "engine/model/input_axes.h"

namespace ragtime {
namespace {

Port PortOf(std::string name, const Fact& fact) {
  Port port = {.name = std::move(name), .dtype = fact.dtype, .has_rank = fact.has_rank};
  for (const Dim& size : fact.shape) {
    port.shape.push_back(size.is_number() ? size.number() : Port::kDynamic);
  }
  return port;
}

// What the inputs are like, and what follows from that for the outputs.
struct Trial {
  bool worked() const { return !outputs.empty(); }

  std::vector<Fact> inputs;
  std::vector<Fact> outputs;  // None if a shape rule objected.
};

// Tries a given batch size, and sequences of a given or else a symbolic length. Here, unlike in
// rewrites, inputs' axes of one name are taken to be equal: a mistake can only mislabel an axis.
Trial Try(const Declarations& declared, const Signature& signature, const Plan& plan,
          std::optional<int64_t> batch_size, std::optional<int64_t> length = std::nullopt) {
  Symbols symbols;
  const Dim batch = batch_size ? Dim(*batch_size) : symbols.Fresh(Dim::kBatch);
  std::map<std::string, Dim> named;
  Trial trial;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Port& port = signature.inputs[i];
    Fact& fact = trial.inputs.emplace_back(Fact{.dtype = port.dtype, .has_rank = port.has_rank});
    for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
      const bool is_sequence = axis == port.sequence_axis || port.ambiguous;
      Dim& size =
          fact.shape.emplace_back(symbols.Fresh(is_sequence ? Dim::kSequence : Dim::kOtherAxis));
      const std::vector<std::string>& names = declared.inputs[i].axis_names;
      if (port.shape[axis] != Port::kDynamic) {
        size = port.shape[axis];
      } else if (axis == port.batch_axis) {
        size = batch;
      } else if (length && axis == port.sequence_axis) {
        size = *length;
      } else if (axis < std::ssize(names) && !names[axis].empty()) {
        size = named.try_emplace(names[axis], size).first->second;
      }
    }
  }
  trial.outputs = plan.Infer(trial.inputs, symbols).value_or(std::vector<Fact>());
  return trial;
}

// `any` is the output for a symbolic batch size, and `one` for a batch of one.
std::optional<int> TraceBatchAxis(const Fact& any, const Fact& one) {
  std::optional<int> first_unit;
  for (int axis = 0; axis < one.rank(); ++axis) {
    if (one.shape[axis] != 1) continue;
    if (axis < any.rank() && (any.shape[axis].sources() & Dim::kBatch) != 0) return axis;
    if (!first_unit) first_unit = axis;  // A model exported for a batch of one leaves no trace.
  }
  return first_unit;
}

// An axis that follows the inputs' lengths outranks one that depends on data.
void TraceSequenceAxis(const Fact& one, DimSpan doubtful, Port& port) {
  for (const int wanted : {int{Dim::kSequence}, int{Dim::kData}}) {
    for (int axis = 0; axis < one.rank(); ++axis) {
      if (axis == port.batch_axis || (one.shape[axis].sources() & wanted) == 0) continue;
      if (!port.sequence_axis) port.sequence_axis = axis;
      port.ambiguous |= one.shape[axis] != one.shape[*port.sequence_axis];
    }
    if (port.sequence_axis) break;
  }
  port.ambiguous |= !one.has_rank;
  // An input's axis that comes through untouched is no surer a sequence than it was there.
  port.ambiguous |=
      port.sequence_axis && std::ranges::count(doubtful, one.shape[*port.sequence_axis]) > 0;
  if (port.ambiguous) port.sequence_axis.reset();
}

// Doubles the length until the shape rules object, and then bisects.
std::optional<int64_t> FindMaxLength(absl::FunctionRef<bool(int64_t)> works) {
  constexpr int64_t kAsGoodAsEndless = 1 << 20;
  int64_t good = kAsGoodAsEndless;
  while (good > 0 && !works(good)) good /= 2;
  if (good == 0 || good == kAsGoodAsEndless) return std::nullopt;
  for (int64_t stride = good / 2; stride > 0; stride /= 2) {
    if (works(good + stride)) good += stride;
  }
  return good;
}

// Symbols soon lose track of a length, as when it cuts a table of positions, so this tries numbers.
void FindInputLengthAxes(absl::FunctionRef<Trial(int64_t)> try_length, Signature& signature) {
  const int64_t longer = std::min<int64_t>(signature.max_length.value_or(1024), 1024);
  std::vector<std::pair<int64_t, Trial>> trials;
  for (const int64_t length : {longer, longer - 1, longer / 2}) {
    if (Trial trial = try_length(length); trial.worked())
      trials.emplace_back(length, std::move(trial));
  }
  for (size_t i = 0; i < signature.outputs.size() && trials.size() > 1; ++i) {
    Port& port = signature.outputs[i];
    for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
      const auto follows = [&](const auto& tried) {
        const Dims& shape = tried.second.outputs[i].shape;
        return shape.size() == port.shape.size() && shape[axis] == tried.first;
      };
      if (std::ranges::all_of(trials, follows)) port.input_length_axes.push_back(axis);
    }
  }
}

absl::StatusOr<int> FindMask(const std::string& name, const Signature& signature) {
  RAGTIME_ASSIGN_OR_RETURN(const int index, signature.FindInput(name));
  const Port& mask = signature.inputs[index];
  if (mask.shape.size() != 2 || !mask.batch_axis || !mask.sequence_axis ||
      !kComputable.Has(mask.dtype)) {
    return Invalid("input {:?} is not a mask of sequences by steps", name);
  }
  for (const Port& output : signature.outputs) {
    if (!output.batch_axis)
      return Invalid("output {:?} has no batch axis to join rows along", output.name);
  }
  return index;
}

absl::Status CheckAxes(const Port& port) {
  for (const std::optional<int>& axis : {port.batch_axis, port.sequence_axis}) {
    if (axis && port.has_rank && *axis >= std::ssize(port.shape)) {
      return Invalid("{:?} has shape {}, and so no axis {}", port.name, ToString(port.shape),
                     *axis);
    }
  }
  if (!port.batch_axis) return absl::OkStatus();
  if (port.batch_axis == port.sequence_axis ||
      (port.has_rank && std::abs(port.shape[*port.batch_axis]) != 1)) {
    return Invalid("axis {} of {:?}, which has shape {}, cannot be its batch axis",
                   *port.batch_axis, port.name, ToString(port.shape));
  }
  return absl::OkStatus();
}

absl::Status CheckNames(const Settings& settings, const Signature& signature) {
  for (const auto* setting : {&settings.batch_axes, &settings.sequence_axes}) {
    for (const auto& [name, axis] : *setting) {
      if (!signature.FindInput(name).ok() && !signature.FindOutput(name).ok()) {
        return Invalid("a setting names {:?}, which is no input or output", name);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

Declarations::Declarations(const Graph& graph) : inputs(graph.inputs) {
  for (const Graph::Input& input : graph.inputs) {
    signature.inputs.push_back(PortOf(graph.values[input.value].name, graph.fact(input.value)));
  }
  for (const Graph::Output& output : graph.outputs) {
    signature.outputs.push_back(PortOf(output.name, graph.fact(output.value)));
  }
}

absl::StatusOr<Signature> TraceSignature(const Declarations& declared, const Plan& plan,
                                         const Settings& settings) {
  Signature signature = declared.signature;
  RAGTIME_RETURN_IF_ERROR(CheckNames(settings, signature));
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    ChooseInputAxes(declared.inputs[i], settings, signature.inputs[i]);
    RAGTIME_RETURN_IF_ERROR(CheckAxes(signature.inputs[i]));
  }

  std::vector<Fact> any = Try(declared, signature, plan, std::nullopt).outputs;
  auto [inputs, one] = Try(declared, signature, plan, 1);
  for (auto* facts : {&any, &one}) facts->resize(signature.outputs.size(), Fact{.has_rank = false});
  Dims doubtful;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (signature.inputs[i].ambiguous)
      std::ranges::copy(inputs[i].shape, std::back_inserter(doubtful));
  }
  const bool batched =
      std::ranges::any_of(signature.inputs, [](const Port& p) { return p.batch_axis.has_value(); });
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    Port& port = signature.outputs[i];
    if (!port.has_rank && one[i].has_rank) {
      port.has_rank = true;
      port.shape.assign(one[i].rank(), Port::kDynamic);
    }
    if (batched) port.batch_axis = TraceBatchAxis(any[i], one[i]);
    ApplySetting(settings.batch_axes, port, port.batch_axis);
    if (!ApplySetting(settings.sequence_axes, port, port.sequence_axis)) {
      TraceSequenceAxis(one[i], doubtful, port);
    }
    RAGTIME_RETURN_IF_ERROR(CheckAxes(port));
  }
  const auto try_length = [&](int64_t length) { return Try(declared, signature, plan, 1, length); };
  signature.max_length = FindMaxLength([&](int64_t length) { return try_length(length).worked(); });
  FindInputLengthAxes(try_length, signature);
  if (!settings.lengths_from.empty()) {
    RAGTIME_ASSIGN_OR_RETURN(
        signature.lengths_from,
        Within("setting lengths_from", FindMask(settings.lengths_from, signature)));
  }
  return signature;
}

}  // namespace ragtime
