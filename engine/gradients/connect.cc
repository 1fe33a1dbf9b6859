// ConnectGradientNodes.

#include <algorithm>
#include <map>

#include "base/status.h"
#include "engine/gradients/differentiate.h"
#include "engine/gradients/nodes.h"

namespace ragtime {
namespace {

using Names = std::vector<std::string>;

// The part of a graph that a Gradient differentiates may come after it. But whatever that part
// reads is a graph's input, a constant, or one of the node's own inputs, so its copy can come
// first.
class GradientConnector {
 public:
  explicit GradientConnector(Graph& graph) : graph_(graph) {
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      if (!graph.values[id].name.empty()) ids_.try_emplace(graph.values[id].name, id);
    }
  }

  absl::Status Run() {
    const size_t most_nodes = graph_.nodes.size() + kMostGradientNodes;
    for (size_t place = 0; place < graph_.nodes.size(); ++place) {
      if (graph_.nodes[place].op != ops::kGradient) continue;
      Node node = graph_.nodes[place];
      RAGTIME_ASSIGN_OR_RETURN(std::vector<Node> copies,
                               Within(node.Label(), Connect(node, place)));
      if (graph_.nodes.size() + copies.size() > most_nodes)
        return Invalid("{}: the gradients take over {} nodes", node.Label(), kMostGradientNodes);
      graph_.nodes[place] = std::move(node);
      std::ranges::move(copies, std::inserter(graph_.nodes, graph_.nodes.begin() + place));
      place += copies.size();
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<ValueId> Find(const std::string& name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) return Invalid("the graph has no value {}", Quoted(name));
    return found->second;
  }

  // Gives the node at this place its new inputs, and returns the nodes that must go before it.
  absl::StatusOr<std::vector<Node>> Connect(Node& node, size_t place) {
    Names names = node.Get("xs", Names());
    const size_t variables = names.size();
    std::ranges::copy(node.Get("zs", Names()), std::back_inserter(names));
    if (variables == 0 || names.size() != node.inputs.size() || node.outputs.size() > variables ||
        std::ranges::count(node.inputs, kNoValue) > 0) {
      return Invalid(
          "it needs an input for each of its xs and zs, and at most an output for each "
          "of its xs");
    }
    RAGTIME_ASSIGN_OR_RETURN(const ValueId y, Find(node.Get("y", std::string())));

    std::vector<Node> copies;
    std::map<ValueId, ValueId> replacements;
    std::vector<ValueId> inputs(ops::GradientInput::kFirstVariable, kNoValue);
    for (size_t i = 0; i < names.size(); ++i) {
      RAGTIME_ASSIGN_OR_RETURN(const ValueId named, Find(names[i]));
      ValueId given = node.inputs[i];
      if (i < node.outputs.size()) {
        given = inputs.emplace_back(graph_.AddValue(names[i] + "/variable"));
        copies.push_back({ops::kVariable, node.opset, node.name, {node.inputs[i]}, {given}});
      }
      if (!replacements.emplace(named, given).second)
        return Invalid("it names {} twice", Quoted(names[i]));
    }
    RAGTIME_RETURN_IF_ERROR(CopyUpTo(y, place, replacements, copies));

    inputs[ops::GradientInput::kY] = replacements.contains(y) ? replacements[y] : y;
    node.inputs = std::move(inputs);
    for (const char* name : {"xs", "y", "zs"}) node.attributes.erase(name);
    return copies;
  }

  // Copies the nodes that lead to y from the values that have replacements.
  absl::Status CopyUpTo(ValueId y, size_t place, std::map<ValueId, ValueId>& replacements,
                        std::vector<Node>& copies) {
    std::vector<bool> is_needed(graph_.values.size());
    is_needed[y] = true;
    const auto is_computed = [&](ValueId id) {
      return is_needed[id] && !replacements.contains(id);
    };
    std::vector<Node> backwards;
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      const Node& each = graph_.nodes[i];
      if (std::ranges::none_of(each.outputs, is_computed)) continue;
      if (each.op == ops::kGradient && i >= place)
        return Invalid("its y depends on {}, which must come before it", each.Label());
      for (const ValueId input : each.inputs) {
        if (input != kNoValue) is_needed[input] = true;
      }
      backwards.push_back(each);
    }
    std::ranges::reverse(backwards);
    for (Node& copy : backwards) {
      for (ValueId& input : copy.inputs) {
        if (replacements.contains(input)) input = replacements[input];
      }
      for (ValueId& output : copy.outputs) {
        const ValueId own = graph_.AddValue(graph_.values[output].name);
        replacements.try_emplace(std::exchange(output, own), own);
      }
      copies.push_back(std::move(copy));
    }
    return absl::OkStatus();
  }

  Graph& graph_;
  std::map<std::string, ValueId> ids_;
};

}  // namespace

bool HasGradientNodes(const Graph& graph) {
  return std::ranges::count(graph.nodes, ops::kGradient, &Node::op) > 0;
}

absl::Status ConnectGradientNodes(Graph& graph) {
  return HasGradientNodes(graph) ? GradientConnector(graph).Run() : absl::OkStatus();
}

}  // namespace ragtime
