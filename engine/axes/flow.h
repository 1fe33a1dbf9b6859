// Follows the axes of a model's inputs through its plan, without computing anything.

#ifndef RAGTIME_ENGINE_AXES_FLOW_H_
#define RAGTIME_ENGINE_AXES_FLOW_H_

#include <array>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "engine/axes/axis_sets.h"
#include "engine/executor/plan.h"

namespace ragtime {

// For a value whose elements each follow from one element of one input: what they are if that input
// holds 0, 1 or a very negative number. A value whose elements are all the same has no input.
struct Probe {
  static constexpr int kTrials = 3;

  std::optional<int> input;
  std::array<Tensor, kTrials> values;  // Scalars.
};

// What the graph does with an input that may be a mask.
struct MaskUse {
  enum Hidden { kZeros, kOnes, kNegatives };

  Hidden hidden;                 // The elements at which it hides scores, or clears other values.
  bool hides_scores = false;     // As an attention's mask does.
  bool is_unmistakable = false;  // Nothing but a mask would lower scores by so much.
};

// What is known about one value.
struct TracedValue {
  ValueInfo info;
  AxisIds axes;  // One for each axis of its shape.
  // Whether its elements depend on those of an input, and not on shapes and constants alone.
  bool has_data = false;
  // For a value without data, the axes whose indices its elements were computed from.
  AxisIds numbered;
  // The model's input of which this is a cast or a rearrangement.
  std::optional<int> copy_of;
  // Whether it counts the iterations of a Loop that carries a state from one to the next.
  bool is_recurrent_counter = false;
  std::optional<Probe> probe;
};

// All that one walk through a plan has found.
struct AxisFlow {
  AxisSets sets;
  std::vector<TracedValue> inputs;
  std::vector<TracedValue> outputs;
  bool shapes_fit = true;  // False if a shape rule objected.
  // The inputs that an operator takes for its sequences' lengths, with the steps that they count.
  std::map<int, AxisId> lengths;
  // The inputs from which such lengths are computed, or that are compared with positions.
  std::set<int> counts;
  std::map<int, MaskUse> mask_uses;
  bool reverses = false;  // Whether data is put in reverse order along some open axis.
};

// Each dynamic size of the `inputs` must be one of the `symbols`, and a different one.
//
// Unlike the rewrites, this takes two dynamic sizes that are broadcast together to be equal, though
// either could be 1.
AxisFlow FollowAxes(const Plan& plan, std::vector<ValueInfo> inputs, const Symbols& symbols);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_FLOW_H_
