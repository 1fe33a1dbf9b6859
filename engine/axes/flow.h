// Follows the axes of a model's inputs through its plan, without computing anything.

#ifndef RAGTIME_ENGINE_AXES_FLOW_H_
#define RAGTIME_ENGINE_AXES_FLOW_H_

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "engine/axes/axis_sets.h"
#include "engine/executor/plan.h"

namespace ragtime {

// What is known about one value.
struct TracedValue {
  Fact fact;
  AxisIds axes;  // One for each axis of the fact's shape.
  // Whether its elements depend on those of an input, and not on shapes and constants alone.
  bool has_data = false;
  // For a value without data, the axes whose indices its elements were computed from.
  AxisIds numbered;
  // The model's input of which this is a cast or a rearrangement.
  std::optional<int> copy_of;
  // Whether it counts the iterations of a Loop that carries a state from one to the next.
  bool is_recurrent_counter = false;
};

// All that one walk through a plan has found.
struct AxisFlow {
  AxisSets sets;
  std::vector<TracedValue> inputs;
  std::vector<TracedValue> outputs;
  bool shapes_fit = true;  // False if a shape rule objected.
  // The inputs that a recurrent operator takes for its sequences' lengths, with its steps.
  std::map<int, AxisId> lengths;
  // The inputs that are added to other values just as they come, like an additive mask.
  std::set<int> addends;
};

// Each dynamic size of the `inputs` must be one of the `symbols`, and a different one.
//
// Unlike the rewrites, this takes two dynamic sizes that are broadcast together to be equal, though
// either could be 1.
AxisFlow FollowAxes(const Plan& plan, std::vector<Fact> inputs, const Symbols& symbols);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_FLOW_H_
