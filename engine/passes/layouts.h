// The rules for minibatch layouts, which validation enforces.

#ifndef RAGTIME_ENGINE_PASSES_LAYOUTS_H_
#define RAGTIME_ENGINE_PASSES_LAYOUTS_H_

#include <map>
#include <string>

#include "absl/status/status.h"
#include "engine/framework/operator.h"
#include "engine/graph/graph.h"

namespace ragtime {

// It must be shown a graph's nodes in order.
class LayoutChecker {
 public:
  explicit LayoutChecker(const Graph& graph) : graph_(graph) {}

  // Fails if the layouts of the node's inputs clash, or are not those that it takes.
  absl::Status CheckInputs(const Node& node, const Operator& op) const;
  // Call this once the value infos of the node's outputs have been inferred.
  void NoteOutputs(const Node& node);

  // Fails if an output of the graph is still in a nested layout.
  absl::Status CheckOutputs() const;

 private:
  // Returns a text such as: "x" has the layout of ToSequence node "split"
  std::string Describe(ValueId id) const;

  const Graph& graph_;
  std::map<BatchLayoutId, std::string> origins_ = {{kInputsLayout, "the model's inputs"}};
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_PASSES_LAYOUTS_H_
