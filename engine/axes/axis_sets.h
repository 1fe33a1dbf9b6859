// The axes of a graph's values, in sets of those that are one and the same axis, with what the
// graph does along each.

#ifndef RAGTIME_ENGINE_AXES_AXIS_SETS_H_
#define RAGTIME_ENGINE_AXES_AXIS_SETS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/graph/dim.h"

namespace ragtime {

using AxisId = int;
// An axis of size 1, or of a constant. It is tied to nothing, and calls that take an axis ignore
// it.
inline constexpr AxisId kNoAxis = -1;
using AxisIds = absl::InlinedVector<AxisId, 5>;

// What a graph does to the values along an axis. Each is stronger evidence than the one before that
// the axis is no batch axis.
enum class Mixing {
  kNone,         // Each index keeps to itself.
  kUnknown,      // An operator such as a plugin or a gather by data may mix them.
  kFirstPicked,  // Index 0 is taken, as of a sequence, or of a batch that is meant to be one.
  kMoved,        // The result depends on the index: the axis is sliced, joined, padded or numbered.
  kCombined,     // Values of different indices meet, as in a sum, a softmax or a recurrent cell.
};

// A union-find structure. Two axes are tied when an operator pairs their indices, as Add does.
class AxisSets {
 public:
  // An axis that Concat has made of others. A part of size 1, or of a constant, is kNoAxis.
  struct Join {
    AxisId whole;
    AxisIds parts;
    Dims sizes;  // Of the parts.
  };

  // A new axis, tied to no other.
  AxisId Add(const Dim& size);
  // The axis whose size is this symbol, or kNoAxis. Equal numbers prove nothing.
  AxisId Find(const Dim& size) const;
  // The same, or else a new one.
  AxisId OfSize(const Dim& size);
  // The axis that Reshape makes of several, the outermost first.
  AxisId Flatten(const AxisIds& factors, const Dim& size);
  // The axis that Concat makes of `parts`, which have the `sizes`.
  AxisId Concatenate(const AxisIds& parts, DimSpan sizes, const Dim& size);

  // Returns the axis that both are from now on, or the one of them that is not kNoAxis.
  AxisId Tie(AxisId a, AxisId b);
  bool Same(AxisId a, AxisId b) const;

  // A flattened axis passes these on to its factors.
  void Mix(AxisId axis, Mixing mixing);
  void MarkBatch(AxisId axis);
  void MarkSteps(AxisId axis);

  // `axis` must not be kNoAxis.
  const Dim& size(AxisId axis) const { return sets_[Root(axis)].size; }
  Mixing mixing(AxisId axis) const { return sets_[Root(axis)].mixing; }
  // Whether an operator's definition calls the axis its batch, or its steps.
  bool is_batch(AxisId axis) const { return sets_[Root(axis)].is_batch; }
  bool is_steps(AxisId axis) const { return sets_[Root(axis)].is_steps; }

  // What a flattened axis was made of. Any other axis is its own only factor, and kNoAxis has none.
  AxisIds Factors(AxisId axis) const;
  // Those of the factors whose sizes are not fixed.
  AxisIds OpenFactors(AxisId axis) const;

  const std::vector<Join>& joins() const { return joins_; }

 private:
  // Only a root's entry describes its set.
  struct Set {
    AxisId parent;
    int members = 1;
    AxisId oldest;  // The member whose size stands for all, so that an input's symbol wins.
    Dim size;
    AxisIds factors;
    Mixing mixing = Mixing::kNone;
    bool is_batch = false;
    bool is_steps = false;
  };

  AxisId Root(AxisId axis) const;
  AxisId Unite(AxisId a, AxisId b);

  std::vector<Set> sets_;
  std::vector<Join> joins_;
  std::map<std::string, AxisId> by_size_;  // By a symbolic size, or a sum of sizes, as text.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_AXIS_SETS_H_
