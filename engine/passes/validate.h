// Checking a graph, and inferring what can be known about its values.

#ifndef RAGTIME_ENGINE_PASSES_VALIDATE_H_
#define RAGTIME_ENGINE_PASSES_VALIDATE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/framework/operator.h"
#include "engine/framework/target.h"
#include "engine/graph/graph.h"
#include "engine/passes/layouts.h"

namespace ragtime {

// Checks every node, and sets the value info of every value. Each dynamic axis of each input gets a
// symbol of its own, so the value infos hold for any request. An axis for which a node allows only
// one size gets that size.
absl::Status Validate(Graph& graph, const Target& target);

// Does the work of Validate one node at a time. The nodes must be visited in order.
class Validator {
 public:
  Validator(Graph& graph, const Target& target);

  absl::StatusOr<std::unique_ptr<Operator>> Visit(const Node& node);

  // Call this once all nodes have been visited.
  absl::Status Finish() const { return layouts_.CheckOutputs(); }
  // Whether an input's axis got a size, which the value infos of earlier nodes may not show.
  bool fixed_a_size() const { return fixed_a_size_; }

 private:
  void ApplyConstraints(const DimConstraints& constraints);

  Graph& graph_;
  const Target target_;
  Symbols symbols_;
  LayoutChecker layouts_;
  bool fixed_a_size_ = false;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_PASSES_VALIDATE_H_
