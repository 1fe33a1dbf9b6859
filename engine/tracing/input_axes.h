// Finds the batch axis and the sequence axis of each of a model's inputs.

#ifndef RAGTIME_ENGINE_TRACING_INPUT_AXES_H_
#define RAGTIME_ENGINE_TRACING_INPUT_AXES_H_

#include <string>
#include <vector>

#include "engine/axes/flow.h"
#include "engine/model/settings.h"
#include "engine/model/signature.h"

namespace ragtime {

// For each input, the names that the file gives its axes. A name may be empty.
using AxisNames = std::vector<std::vector<std::string>>;

// Sets the axes of `inputs`. From strongest to weakest, the evidence is a setting, what the graph
// does along each axis, the axes' names, and the convention that the batch comes first. `flow` is a
// walk in which every dynamic axis was a symbol.
void ChooseInputAxes(const AxisFlow& flow, const AxisNames& names, const Settings& settings,
                     std::vector<TensorSpec>& inputs);

// Overrides `axis` if a setting names the tensor, and returns whether one does.
bool ApplySetting(const std::map<std::string, Settings::Axis>& setting, const TensorSpec& spec,
                  std::optional<int>& axis);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TRACING_INPUT_AXES_H_
