// Follows the axes of a model's inputs through its plan. This works on shapes, and does not run the
// model.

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

// Describes a value that is an elementwise function of one of the model's inputs, as the bias (1 -
// mask) * -10000 is. It holds three samples of that function: the results when the input is 0, 1
// and a very negative number. A value whose elements are all equal has a probe without an input.
struct Probe {
  static constexpr int kSamples = 3;

  std::optional<int> input;
  std::array<Tensor, kSamples> values;  // Scalars.
};

// What the graph does with an input that may be a mask.
struct MaskUse {
  enum Hidden { kZeros, kOnes, kNegatives };

  Hidden hidden;                 // Which of the input's elements hide a position.
  bool hides_scores = false;     // It lowers attention scores, rather than zeroing values.
  bool is_unmistakable = false;  // It lowers scores by more than anything but a mask would.
};

// What is known about one value.
struct TracedValue {
  ValueInfo info;
  AxisIds axes;  // One for each axis of its shape.
  // Whether its elements depend on those of an input, and not on shapes and constants alone.
  bool depends_on_data = false;
  // For a value that does not depend on data, the axes whose positions its elements were computed
  // from. The output of Range(0, length) holds the positions along the axis of that length.
  AxisIds position_axes;
  // The model's input that this value is a cast or a rearrangement of, if there is one.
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
  bool shapes_fit = true;  // False if a shape rule failed.
  // The inputs that an operator takes as sequence lengths, each with the axis that it measures.
  std::map<int, AxisId> sequence_lengths;
  // The inputs from which such lengths are computed, and those that are compared with positions.
  std::set<int> possible_lengths;
  std::map<int, MaskUse> mask_uses;  // The key is the number of an input.
  bool reverses_data = false;        // Whether the graph reverses data along some dynamic axis.
};

// Whether a walk also computes probes. That runs operators on scalars, and only the search for
// masks needs it. Without probes, `mask_uses` and `possible_lengths` stay empty.
enum class Probing { kOff, kOn };

// Walks through the plan with inputs of these shapes. Each dynamic size must be a different one of
// the `symbols`.
//
// Unlike the optimisation passes, this assumes that two dynamic sizes are equal if they are
// broadcast together, although either could be 1.
AxisFlow FollowAxes(const Plan& plan, std::vector<ValueInfo> inputs, const Symbols& symbols,
                    Probing probing);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_FLOW_H_
