// Which axes of a model's inputs are their batch and their sequence.

#ifndef RAGTIME_ENGINE_MODEL_INPUT_AXES_H_
#define RAGTIME_ENGINE_MODEL_INPUT_AXES_H_

#include "engine/graph/graph.h"
#include "engine/model/settings.h"
#include "engine/model/signature.h"

namespace ragtime {

// A setting comes first, then what the graph's operators take an axis for, and then convention.
void ChooseInputAxes(const Graph::Input& input, const Settings& settings, Port& port);

// Overrides `axis` if a setting names the port, and returns whether one does.
bool ApplySetting(const std::map<std::string, Settings::Axis>& setting, const Port& port,
                  std::optional<int>& axis);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_INPUT_AXES_H_
