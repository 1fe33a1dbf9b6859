#include "engine/model/input_axes.h"

namespace ragtime {
namespace {

std::optional<int> UsualBatchAxis(const Graph::Input& input, const Settings& settings,
                                  const Port& port) {
  if (!settings.batch_axis && input.batch_axis) return input.batch_axis;
  const Settings::Axis axis = settings.batch_axis.value_or(input.steps_axis == 0 ? 1 : 0);
  if (!axis || !port.has_rank) return axis;
  // An axis that is fixed at another size than 1 cannot be an item's batch axis.
  return *axis < std::ssize(port.shape) && std::abs(port.shape[*axis]) == 1 ? axis : std::nullopt;
}

}  // namespace

void ChooseInputAxes(const Graph::Input& input, const Settings& settings, Port& port) {
  port.batch_axis = UsualBatchAxis(input, settings, port);
  ApplySetting(settings.batch_axes, port, port.batch_axis);
  if (ApplySetting(settings.sequence_axes, port, port.sequence_axis)) return;
  if (input.steps_axis && input.steps_axis != port.batch_axis) {
    port.sequence_axis = input.steps_axis;
    return;
  }
  for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
    if (port.shape[axis] != Port::kDynamic || axis == port.batch_axis) continue;
    port.ambiguous |= port.sequence_axis.has_value();
    port.sequence_axis = port.ambiguous ? std::nullopt : std::optional(axis);
  }
}

bool ApplySetting(const std::map<std::string, Settings::Axis>& setting, const Port& port,
                  std::optional<int>& axis) {
  const auto found = setting.find(port.name);
  if (found != setting.end()) axis = found->second;
  return found != setting.end();
}

}  // namespace ragtime
