// A value that a node on the device reads or writes gets a device copy. An Upload fills the device
// copy of a value that the CPU computes, and a Download defines a value that the device computes.
// Nodes on the device read device copies, so a Download is dead unless the CPU needs its value.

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
      if (!device_copies_.contains(input))
        AddTransfer("ragtime.Upload", input, AddDeviceCopy(input), node);
      input = device_copies_[input];
    }
    const ValueId output = node.outputs[0];
    if (!IsActivation(output)) return graph_.nodes.push_back(std::move(node));
    node.outputs[0] = AddDeviceCopy(output);
    computed_on_device_.insert(output);
    graph_.nodes.push_back(node);
    AddTransfer("ragtime.Download", device_copies_[output], output, node);
  }

 private:
  // Products are worth a copy. Any other node goes to the device only to be where its input is.
  bool Suits(Node node) const {
    const auto is_there = [&](ValueId id) { return computed_on_device_.contains(id); };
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

  ValueId AddDeviceCopy(ValueId id) {
    return device_copies_[id] = graph_.AddValue(graph_.values[id].name + "/opencl");
  }

  void AddTransfer(const char* op, ValueId from, ValueId to, const Node& near) {
    graph_.nodes.push_back({op, near.opset, near.name, {from}, {to}, {}, Device::kOpenCl});
  }

  Graph& graph_;
  const Target& target_;
  std::map<ValueId, ValueId> device_copies_;  // By the value on the CPU.
  std::set<ValueId> computed_on_device_;
};

}  // namespace

absl::Status Place(Graph& graph, const Target& target) {
  Placer placer(graph, target);
  for (Node& node : std::exchange(graph.nodes, {})) placer.Visit(std::move(node));
  DropDead(graph);
  return Validate(graph, target);
}

}  // namespace ragtime
