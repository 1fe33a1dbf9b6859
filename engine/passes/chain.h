// A chain of elementwise nodes, seen as one function that can be tabulated at load.

#ifndef RAGTIME_ENGINE_PASSES_CHAIN_H_
#define RAGTIME_ENGINE_PASSES_CHAIN_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/framework/target.h"
#include "engine/passes/matcher.h"

namespace ragtime {

// Each node has one input that is not a constant.
class Chain {
 public:
  // Follows the producers back from `end` until `is_start` holds. If `per_column`, the nodes'
  // constants may vary along the last axis. Otherwise they must be scalars.
  static std::optional<Chain> Find(const Graph& graph, const Matcher& match, ValueId end,
                                   bool per_column, absl::FunctionRef<bool(ValueId)> is_start);

  ValueId start() const { return start_; }
  // Whether nothing else reads the start, or any value on the way.
  bool alone() const { return alone_; }

  // Runs the nodes' own kernels, so the results have the bits that a request would get. `rows` is a
  // matrix of values for the start.
  absl::StatusOr<Tensor> Apply(const Graph& graph, const Target& target, const Tensor& rows) const;

 private:
  ValueId start_ = kNoValue;
  bool alone_ = true;
  std::vector<const Node*> nodes_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_PASSES_CHAIN_H_
