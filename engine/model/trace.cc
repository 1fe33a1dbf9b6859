#include "engine/model/trace.h"

#include <algorithm>
#include <map>

#include "base/status.h"

namespace ragtime {
namespace {

Port PortOf(std::string name, const Fact& fact) {
  Port port = {.name = std::move(name), .dtype = fact.dtype, .has_rank = fact.has_rank};
  for (const Dim& size : fact.shape) {
    port.shape.push_back(size.is_number() ? size.number() : Port::kDynamic);
  }
  return port;
}

// Overrides `axis` if a setting names the port.
bool ApplySetting(const std::map<std::string, Settings::Axis>& setting, const Port& port,
                  std::optional<int>& axis) {
  const auto found = setting.find(port.name);
  if (found != setting.end()) axis = found->second;
  return found != setting.end();
}

void ChooseInputAxes(const Settings& settings, Port& port) {
  // An axis that is fixed at another size than 1 cannot be an item's batch axis.
  const std::optional<int> usual = settings.batch_axis;
  if (usual &&
      (!port.has_rank || (*usual < std::ssize(port.shape) && std::abs(port.shape[*usual]) == 1))) {
    port.batch_axis = usual;
  }
  ApplySetting(settings.batch_axes, port, port.batch_axis);
  if (ApplySetting(settings.sequence_axes, port, port.sequence_axis)) return;
  for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
    if (port.shape[axis] != Port::kDynamic || axis == port.batch_axis) continue;
    port.ambiguous |= port.sequence_axis.has_value();
    port.sequence_axis = port.ambiguous ? std::nullopt : std::optional(axis);
  }
}

// The outputs' facts for a given batch size, and for sequences of a given or else a symbolic
// length. Here, unlike in rewrites, inputs' axes of one name are taken to be equal: a mistake can
// only mislabel an axis.
absl::StatusOr<std::vector<Fact>> Follow(const Declarations& declared, const Signature& signature,
                                         const Plan& plan, std::optional<int64_t> batch_size,
                                         std::optional<int64_t> length = std::nullopt) {
  Symbols symbols;
  const Dim batch = batch_size ? Dim(*batch_size) : symbols.Fresh(Dim::kBatch);
  std::map<std::string, Dim> named;
  std::vector<Fact> inputs;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Port& port = signature.inputs[i];
    Fact& fact = inputs.emplace_back(Fact{.dtype = port.dtype, .has_rank = port.has_rank});
    for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
      const bool is_sequence = axis == port.sequence_axis || port.ambiguous;
      Dim& size = fact.shape.emplace_back(symbols.Fresh(is_sequence ? Dim::kSequence : Dim::kData));
      const std::vector<std::string>& names = declared.axis_names[i];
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
  return plan.Infer(inputs, symbols);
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
void TraceSequenceAxis(const Fact& one, Port& port) {
  for (const int wanted : {int{Dim::kSequence}, int{Dim::kData}}) {
    for (int axis = 0; axis < one.rank(); ++axis) {
      if (axis == port.batch_axis || (one.shape[axis].sources() & wanted) == 0) continue;
      if (!port.sequence_axis) port.sequence_axis = axis;
      port.ambiguous |= one.shape[axis] != one.shape[*port.sequence_axis];
    }
    if (port.sequence_axis) break;
  }
  port.ambiguous |= !one.has_rank;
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

Declarations::Declarations(const Graph& graph) {
  for (const Graph::Input& input : graph.inputs) {
    signature.inputs.push_back(PortOf(graph.values[input.value].name, graph.fact(input.value)));
    axis_names.push_back(input.axis_names);
  }
  for (const Graph::Output& output : graph.outputs) {
    signature.outputs.push_back(PortOf(output.name, graph.fact(output.value)));
  }
}

absl::StatusOr<Signature> TraceSignature(const Declarations& declared, const Plan& plan,
                                         const Settings& settings) {
  Signature signature = declared.signature;
  RAGTIME_RETURN_IF_ERROR(CheckNames(settings, signature));
  for (Port& port : signature.inputs) {
    ChooseInputAxes(settings, port);
    RAGTIME_RETURN_IF_ERROR(CheckAxes(port));
  }

  const std::vector<Fact> untraced(signature.outputs.size(), Fact{.has_rank = false});
  const std::vector<Fact> any = Follow(declared, signature, plan, std::nullopt).value_or(untraced);
  const std::vector<Fact> one = Follow(declared, signature, plan, 1).value_or(untraced);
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
      TraceSequenceAxis(one[i], port);
    }
    RAGTIME_RETURN_IF_ERROR(CheckAxes(port));
  }
  signature.max_length = FindMaxLength(
      [&](int64_t length) { return Follow(declared, signature, plan, 1, length).ok(); });
  return signature;
}

}  // namespace ragtime
