// The passes that only remove things.

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "engine/framework/deferred.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

// Makes everything that reads one value read another instead.
class Redirects {
 public:
  explicit Redirects(const Graph& graph) : targets_(graph.values.size()) {
    std::iota(targets_.begin(), targets_.end(), 0);
  }

  void Add(ValueId from, ValueId to) { targets_[from] = to; }

  // Shows each node to `visit` once its inputs are redirected, so that redirects can chain.
  void Sweep(Graph& graph, const auto& visit) const {
    for (Node& node : graph.nodes) {
      for (ValueId& input : node.inputs) input = input == kNoValue ? kNoValue : targets_[input];
      visit(node);
    }
    for (Graph::Output& output : graph.outputs) output.value = targets_[output.value];
  }

 private:
  std::vector<ValueId> targets_;
};

void MergeSmallConstants(const Graph& graph, Redirects& redirects) {
  constexpr int64_t kMostBytes = 64;
  std::map<std::tuple<DType, Shape, std::string_view>, ValueId> first;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Tensor* tensor = graph.values[id].constant.get();
    if (tensor == nullptr || tensor->byte_size() > kMostBytes || IsDeferred(*tensor)) continue;
    const std::string_view bytes(tensor->data<char>(), tensor->byte_size());
    redirects.Add(id,
                  first.try_emplace({tensor->dtype(), tensor->shape(), bytes}, id).first->second);
  }
}

bool IsIdentity(const Graph& graph, const Node& node) {
  if (node.input(0) == kNoValue) return false;
  const ValueInfo& from = graph.info(node.inputs[0]);
  const ValueInfo& to = graph.info(node.outputs[0]);
  if (node.op == "Cast") return from.dtype == to.dtype;
  if (node.op == "Reshape") return to.has_rank && from.shape == to.shape;
  if (node.op == "Transpose") {
    return to.has_rank && std::ranges::is_sorted(node.Get("perm", Shape())) &&
           std::ssize(node.Get("perm", Shape())) == to.rank();
  }
  if (node.op == "MaxPool" || node.op == "AveragePool")
    return to.has_rank && node.HasOnly("kernel_shape", 1) && node.HasOnly("strides", 1) &&
           node.HasOnly("pads", 0);
  return node.op == "Identity" || node.op == "Dropout";
}

}  // namespace

void DropIdentities(Graph& graph) {
  Redirects redirects(graph);
  redirects.Sweep(graph, [&](const Node& node) {
    if (IsIdentity(graph, node)) redirects.Add(node.outputs[0], node.inputs[0]);
  });
}

void MergeDuplicates(Graph& graph) {
  Redirects redirects(graph);
  MergeSmallConstants(graph, redirects);
  std::map<std::pair<std::string_view, std::vector<ValueId>>, std::vector<const Node*>> seen;
  redirects.Sweep(graph, [&](const Node& node) {
    if (!node.IsPure()) return;
    std::vector<const Node*>& alike = seen[{node.op, node.inputs}];
    const auto original = std::ranges::find_if(alike, [&](const Node* other) {
      return other->opset == node.opset && other->attributes == node.attributes &&
             other->outputs.size() == node.outputs.size();
    });
    if (original == alike.end()) {
      alike.push_back(&node);
      return;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      redirects.Add(node.outputs[i], (*original)->outputs[i]);
    }
  });
}

void DropDead(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Graph::Output& output : graph.outputs) needed[output.value] = true;
  const auto dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](ValueId id) -> bool { return needed[id]; });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (dead(*node)) continue;
    for (const ValueId input : node->inputs) {
      if (input != kNoValue) needed[input] = true;
    }
  }
  std::erase_if(graph.nodes, dead);
  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id] && graph.values[id].constant) graph.values[id] = {};
  }
}

}  // namespace ragtime
