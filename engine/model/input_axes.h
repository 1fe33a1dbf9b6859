// Which axes of a model's inputs are their batch and their sequence.

#ifndef RAGTIME_ENGINE_MODEL_INPUT_AXES_H_
#define RAGTIME_ENGINE_MODEL_INPUT_AXES_H_

#include <string>
#include <vector>

#include "engine/axes/flow.h"
#include "engine/model/settings.h"
#include "engine/model/signature.h"

namespace ragtime {

// For each input, what the file calls its axes. A name may be empty.
using AxisNames = std::vector<std::vector<std::string>>;

// A setting comes first, then what the graph does along each axis, then the axes' names, and then
// the convention that the batch comes first. In `flow`, each dynamic axis was a symbol.
void ChooseInputAxes(const AxisFlow& flow, const AxisNames& names, const Settings& settings,
                     std::vector<TensorSpec>& inputs);

// Overrides `axis` if a setting names the tensor, and returns whether one does.
bool ApplySetting(const std::map<std::string, Settings::Axis>& setting, const TensorSpec& spec,
                  std::optional<int>& axis);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_INPUT_AXES_H_
