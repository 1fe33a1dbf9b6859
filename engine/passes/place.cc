// A value that is on the device has a twin there, and a copy defines whichever of the two comes
// second. Nodes on the device read twins, so the copies die wherever no node needs them.

#include <algorithm>
#include <map>
#include <set>

#include "engine/framework/fused.h"
#include "engine/operators/registry.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"

namespace ragtime {
namespace {

class Placer {
 public:
  Placer(Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  void Visit(Node node) {
    if (!Suits(node)) return graph_.nodes.push_back(std::move(node));
    node.device = Device::kOpenCl;
    for (ValueId& input : node.inputs) {
      if (!IsActivation(input)) continue;
      if (!twins_.contains(input)) Copy("ragtime.Upload", input, NewTwin(input), node);
      input = twins_[input];
    }
    const ValueId output = node.outputs[0];
    if (!IsActivation(output)) return graph_.nodes.push_back(std::move(node));
    node.outputs[0] = NewTwin(output);
    made_.insert(output);
    graph_.nodes.push_back(node);
    Copy("ragtime.Download", twins_[output], output, node);
  }

 private:
  // Products are worth a copy. Any other node goes to the device only to be where its input is.
  bool Suits(Node node) const {
    const auto is_there = [&](ValueId id) { return made_.contains(id); };
    const auto has_rank = [&](ValueId id) { return id == kNoValue || graph_.info(id).has_rank; };
    node.device = Device::kOpenCl;
    return (node.op == ops::kConv || node.op == ops::kLinear ||
            std::ranges::any_of(node.inputs, is_there)) &&
           std::ranges::all_of(node.inputs, has_rank) && !target_.HasPlugin(node.op) &&
           MakeOperator(graph_, node, target_).ok();
  }

  bool IsActivation(ValueId id) const {
    return id != kNoValue && graph_.info(id).dtype == DType::kFloat32 &&
           !graph_.info(id).is_constant();
  }

  ValueId NewTwin(ValueId id) {
    return twins_[id] = graph_.AddValue(graph_.values[id].name + "/opencl");
  }

  void Copy(const char* op, ValueId from, ValueId to, const Node& near) {
    graph_.nodes.push_back({op, near.opset, near.name, {from}, {to}, {}, Device::kOpenCl});
  }

  Graph& graph_;
  const Target& target_;
  std::map<ValueId, ValueId> twins_;
  std::set<ValueId> made_;  // The values whose twins come first.
};

}  // namespace

absl::Status Place(Graph& graph, const Target& target) {
  Placer placer(graph, target);
  for (Node& node : std::exchange(graph.nodes, {})) placer.Visit(std::move(node));
  DropDead(graph);
  return Validate(graph, target);
}

}  // namespace ragtime
