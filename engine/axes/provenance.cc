#include "engine/axes/provenance.h"

#include <algorithm>

namespace ragtime {
namespace {

// Follows the positions that operand `x` holds into output `y`. Integer arithmetic passes them on.
// Positions that become floats are a positional encoding, and positions that meet data through
// bools are a mask. Either way, the result depends on the index along their axis. Positions that
// meet data in another way may be no more than indices into it.
void FollowPositions(const TracedValue& x, TracedValue& y, AxisSets& sets) {
  const bool still_holds_positions = !y.depends_on_data && !kFloats.Has(y.info.dtype);
  const bool has_bools = x.info.dtype == DType::kBool || y.info.dtype == DType::kBool;
  const bool may_be_indices = y.depends_on_data && !has_bools;
  for (const AxisId axis : x.position_axes) {
    if (!still_holds_positions || std::ssize(y.position_axes) >= kMaxRank) {
      sets.Mix(axis, may_be_indices ? Mixing::kUnknown : Mixing::kMoved);
    } else if (std::ranges::count(y.position_axes, axis) == 0) {
      y.position_axes.push_back(axis);
    }
  }
}

}  // namespace

void FollowProvenance(const Plan::Step& step, const std::vector<TracedValue>& in,
                      std::vector<TracedValue>& out, AxisSets& sets) {
  const Node node = {.op = step.op};
  if (node.IsOneOf("Shape Size")) return;  // These do not read their input's elements.
  const bool reads_data = std::ranges::any_of(in, &TracedValue::depends_on_data);
  for (TracedValue& y : out) {
    y.depends_on_data |= reads_data;
    for (const TracedValue& x : in) FollowPositions(x, y, sets);
  }
  if (node.IsOneOf("Cast Expand Gather Identity Reshape Squeeze TopK Unsqueeze")) {
    out[0].copy_of = in[0].copy_of;
    out[0].is_recurrent_counter = in[0].is_recurrent_counter;
  }
}

}  // namespace ragtime
