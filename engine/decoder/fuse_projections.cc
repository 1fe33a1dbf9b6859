#include <map>

#include "engine/decoder/rewrites.h"
#include "engine/framework/decoding.h"
#include "engine/framework/fused.h"
#include "engine/passes/matcher.h"

namespace ragtime {
namespace {

using Products = std::vector<Node*>;

// The product must have nothing to broadcast.
bool CanBeProjection(const Graph& graph, const Node& node) {
  if (!node.IsOneOf("ragtime.BlockLinear ragtime.BlockQuantizedLinear ragtime.Linear"))
    return false;
  const ValueInfo& x = graph.info(node.inputs[ops::kX]);
  if (x.is_constant() || x.rank() < 2 || node.input(ops::kSlopes) != kNoValue) return false;
  if (node.input(ops::kBias) != kNoValue && !graph.info(node.inputs[ops::kBias]).is_constant())
    return false;
  if (node.input(ops::kResidual) == kNoValue) return true;
  const ValueInfo& residual = graph.info(node.inputs[ops::kResidual]);
  Dims sums = x.shape;
  sums.back() =
      node.op == ops::kBlockLinear
          ? node.Get<int64_t>("N", 0)
          : graph.info(node.inputs[ops::kWeights]).shape[1 - node.Get<int64_t>("transposed", 0)];
  return !residual.is_constant() && residual.shape == sums;
}

// Whether `later` can run at the place of `first`, and on the same quantised rows.
bool CanJoin(const Node& first, const Node& later) {
  const auto format = [](const Node& node) {
    const auto size = [&](const char* name) { return node.Get<int64_t>(name, 0); };
    return std::tuple(node.op, size("bits"), size("block_size"), size("quantizes_rows"),
                      node.input(ops::BlockInput::kZeroPoints) == kNoValue);
  };
  return later.input(ops::kResidual) == kNoValue && format(first) == format(later);
}

std::vector<Products> GroupByRows(Graph& graph) {
  std::vector<Products> groups;
  std::map<ValueId, size_t> latest;  // By the rows that the group reads.
  for (Node& node : graph.nodes) {
    if (!CanBeProjection(graph, node)) continue;
    const auto group = latest.find(node.inputs[ops::kX]);
    if (group != latest.end() && CanJoin(*groups[group->second][0], node) &&
        groups[group->second].size() < ValueInfo::kMaxList) {
      groups[group->second].push_back(&node);
    } else {
      latest[node.inputs[ops::kX]] = groups.size();
      groups.push_back({&node});
    }
  }
  return groups;
}

// Leaves the products with no outputs, and so dead.
Node Join(const Products& products) {
  Node joined = {ops::kProjections, products[0]->opset, products[0]->name};
  joined.attributes["product"] = products[0]->op;
  for (int i = 0; i < std::ssize(products); ++i) {
    Node& product = *products[i];
    for (int j = 0; j < ops::BlockInput::kCount; ++j)
      joined.inputs.push_back(i > 0 && j == ops::kX ? kNoValue : product.input(j));
    for (const auto& [name, value] : product.attributes)
      joined.attributes[ops::ProjectionPrefix(i) + name] = value;
    joined.outputs.push_back(std::exchange(product.outputs, {})[0]);
  }
  return joined;
}

// Has the node compute its own rows, if they come from an RMS norm or from a gate.
void AbsorbRows(Graph& graph, const Matcher& match, Node& node) {
  const ValueId rows = node.inputs[ops::kX];
  if (const Node* norm = match.Producer(rows, ops::kRmsNorm)) {
    node.inputs[ops::kX] = norm->inputs[0];
    node.inputs.push_back(norm->inputs[1]);
    node.attributes["epsilon"] = norm->attributes.at("epsilon");
    return;
  }
  const Node* mul = match.SoleProducer(rows, "Mul");
  for (int side = 0; side < 2 && mul != nullptr; ++side) {
    const ValueId gate = mul->inputs[side], factors = mul->inputs[1 - side];
    const Node* product = match.Producer(gate);
    if (product == nullptr || !CanBeProjection(graph, *product) || !match.IsReadOnce(gate) ||
        graph.info(factors).is_constant() || graph.info(gate).shape != graph.info(factors).shape) {
      continue;
    }
    auto activation =
        graph.nodes[product - graph.nodes.data()].attributes.extract(ops::kActivation);
    if (activation.empty()) continue;
    node.inputs[ops::kX] = gate;
    node.inputs.push_back(factors);
    node.attributes["gate"] = activation.mapped();
    return;
  }
}

}  // namespace

void FuseProjections(Graph& graph) {
  const Matcher match(graph);
  const std::vector<Products> groups = GroupByRows(graph);
  // A gate's activation must leave its product before that is joined with others.
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    Node joined = Join(*group);
    AbsorbRows(graph, match, joined);
    *group->front() = std::move(joined);
  }
}

}  // namespace ragtime
