// Groups the axes of a graph's values into sets. The axes in one set are really the same axis, as
// the batch axes of a layer's input and output are. Each set records what the graph does along it.

#ifndef RAGTIME_ENGINE_AXES_AXIS_SETS_H_
#define RAGTIME_ENGINE_AXES_AXIS_SETS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/graph/dim.h"

namespace ragtime {

using AxisId = int;
// Stands for an axis of size 1, or an axis of a constant. It is never tied to another, and Tie, Mix
// and the like ignore it.
inline constexpr AxisId kNoAxis = -1;
using AxisIds = absl::InlinedVector<AxisId, 5>;

// What a graph does to the values along an axis. The later the enumerator, the stronger the
// evidence that the axis is not a batch axis.
enum class Mixing {
  kNone,         // Each index is computed independently of the others.
  kUnknown,      // An operator such as a plugin or a gather by data may mix them.
  kFirstPicked,  // Index 0 is taken, as of a sequence, or of a batch that is meant to be one.
  kMoved,        // The result depends on the index: the axis is sliced, joined, padded or numbered.
  kCombined,     // Values of different indices meet, as in a sum, a softmax or a recurrent cell.
};

// A union-find structure. Two axes are tied when an operator pairs their indices, as Add does.
class AxisSets {
 public:
  // An axis that Concat has made from other axes. A part of size 1, or of a constant, is kNoAxis.
  struct Concatenation {
    AxisId whole;
    AxisIds parts;
    Dims sizes;  // The size of each part.
  };

  // Adds an axis that is tied to no other. Returns kNoAxis if the size is 1.
  AxisId Add(const Dim& size);
  // Returns the axis that has this symbolic size, or kNoAxis. It never finds a fixed size, since
  // unrelated axes often have the same one.
  AxisId Find(const Dim& size) const;
  // Like Find, but adds an axis if there is none.
  AxisId OfSize(const Dim& size);
  // Returns the axis that a Reshape makes by merging `factors`, which are listed outermost first.
  AxisId Flatten(const AxisIds& factors, const Dim& size);
  // Returns the axis that a Concat makes from `parts`, whose sizes are `sizes`.
  AxisId Concatenate(const AxisIds& parts, DimSpan sizes, const Dim& size);

  // Merges the sets of two axes, and returns a member of the result. If one of them is kNoAxis,
  // this returns the other.
  AxisId Tie(AxisId a, AxisId b);
  bool Same(AxisId a, AxisId b) const;

  // These record evidence about an axis. For a flattened axis, the evidence goes to its factors.
  void Mix(AxisId axis, Mixing mixing);
  void MixAll(const AxisIds& axes, Mixing mixing);
  void MarkBatch(AxisId axis);
  void MarkSequence(AxisId axis);

  // `axis` must not be kNoAxis.
  const Dim& size(AxisId axis) const { return sets_[Root(axis)].size; }
  Mixing mixing(AxisId axis) const { return sets_[Root(axis)].mixing; }
  // Whether some operator defines the axis as its batch axis, or as its sequence axis.
  bool is_batch(AxisId axis) const { return sets_[Root(axis)].is_batch; }
  bool is_sequence(AxisId axis) const { return sets_[Root(axis)].is_sequence; }

  // Returns the axes that were merged into a flattened axis. Any other axis is its own only factor,
  // and kNoAxis has none.
  AxisIds Factors(AxisId axis) const;
  // Returns the factors whose sizes are not fixed.
  AxisIds DynamicFactors(AxisId axis) const;

  const std::vector<Concatenation>& concatenations() const { return concatenations_; }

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
    bool is_sequence = false;
  };

  AxisId Root(AxisId axis) const;
  AxisId Unite(AxisId a, AxisId b);

  std::vector<Set> sets_;
  std::vector<Concatenation> concatenations_;
  // The key is the text of a symbolic size, or of the list of sizes in a concatenation.
  std::map<std::string, AxisId> by_size_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_AXIS_SETS_H_
