// ONNX's sequences of tensors and its optionals exist only while a graph is lowered.
//
// A sequence whose length is known at load is a list of ordinary values. Any other is one tensor, a
// stack, with its elements along the first axis, so those must have one shape. The exceptions are
// the parts of a split, and what a Loop appends only for it to be concatenated. An optional is its
// element, or a stand-in for that, with a flag.

#ifndef RAGTIME_ENGINE_LOWERING_CONTAINERS_CONTAINERS_H_
#define RAGTIME_ENGINE_LOWERING_CONTAINERS_CONTAINERS_H_

#include <map>

#include "engine/lowering/expansion.h"

namespace ragtime {

struct Containers {
  // No node computes the value of a list.
  struct List {
    DType dtype;
    std::vector<ValueId> elements;
  };

  // The stack that cutting `whole` into parts of `size` would make, if the last were no shorter.
  struct Parts {
    ValueId whole;
    int64_t axis;
    ValueId size;  // A scalar.
  };

  bool Has(ValueId id) const {
    return lists.contains(id) || parts.contains(id) || flags.contains(id);
  }
  // Makes `to` the same container as `from`, if that is one.
  void Alias(ValueId from, ValueId to);
  // Adds to `join_axes`, from nodes that are yet to be lowered and the outputs of their graph.
  void FindJoinAxes(absl::Span<const Node> nodes, absl::Span<const Graph::Output> outputs);

  std::map<ValueId, List> lists;
  std::map<ValueId, Parts> parts;
  std::map<ValueId, ValueId> flags;  // Whether an optional has an element. Any other value has.
  // The sequences that nothing reads but ConcatFromSequence, along this axis of their elements.
  std::map<ValueId, int64_t> join_axes;
};

// Moves the axis "from" of its input to the place "to". It is for a Loop's body, whose ranks are
// not yet known when the Loop is rewritten.
inline constexpr const char* kMoveAxis = "ragtime.MoveAxis";

// Whether the node is one of the operators on sequences and optionals.
bool TakesContainers(const Node& node);

// Returns a list as a stack, and any other value as it is.
ValueId AsStack(Expansion& e, ValueId sequence);

// Whether an If, a Loop or a Scan passes containers to its subgraphs or from them, and so must go
// through kControlFlowOfContainers.
bool PassesContainers(const Node& node, const Containers& containers);
extern const Lowering kControlFlowOfContainers;

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_CONTAINERS_CONTAINERS_H_
