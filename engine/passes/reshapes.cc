#include <algorithm>
#include <numeric>

#include "engine/framework/axes.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

// Returns a constant target shape, in which 0 copies the input's dimension. A -1 stays as it is,
// and no other entry becomes -1.
std::optional<Shape> ConstantTarget(const ValueInfo& input, const Dims& target) {
  Shape constant;
  for (int i = 0; i < std::ssize(target); ++i) {
    if (target[i].is_number() && target[i] != 0) {
      constant.push_back(target[i].number());
    } else if (i < input.rank() && target[i] == input.shape[i]) {
      constant.push_back(0);
    } else {
      return std::nullopt;
    }
  }
  return constant;
}

}  // namespace

void SimplifyReshapes(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op != "Reshape" || graph.info(node.inputs[1]).is_constant()) continue;
    const std::optional<Dims> target = graph.info(node.inputs[1]).Elements();
    if (!target) continue;
    if (const std::optional<Shape> constant = ConstantTarget(graph.info(node.inputs[0]), *target)) {
      const Tensor shape = Tensor::Of<int64_t>({std::ssize(*constant)}, *constant);
      Replace(node, "Reshape", {node.inputs[0], graph.AddConstant(node.name + "/shape", shape)});
    }
  }
}

void MergeTransposes(Graph& graph) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    const Node* first =
        node.op == "Transpose" ? match.Producer(node.inputs[0], "Transpose") : nullptr;
    const ValueInfo& result = graph.info(node.outputs[0]);
    if (first == nullptr || !result.has_rank) continue;
    const auto order = [&](const Node& each) {
      return TransposeOrder(each.Get("perm", Shape()), result.rank());
    };
    Replace(node, "Transpose", first->inputs, {{"perm", Permuted(order(*first), order(node))}});
  }
}

void UnwrapTransposes(Graph& graph) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    if (node.op != "Reshape") continue;
    const Node* transpose = match.Producer(node.inputs[0], "Transpose");
    if (transpose == nullptr || transpose->Get("perm", Shape()) != Shape{0, 2, 1}) continue;
    const Node* flatten = match.Producer(transpose->inputs[0], "Reshape");
    if (flatten == nullptr) continue;

    Dims shape = graph.info(flatten->inputs[0]).shape;
    const Dims& stack = graph.info(flatten->outputs[0]).shape;
    const size_t rank = shape.size();
    if (rank < 2 || stack.size() != 3 || stack[1] != shape[rank - 2] ||
        stack[2] != shape[rank - 1]) {
      continue;
    }
    Shape order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[rank - 2], order[rank - 1]);
    std::swap(shape[rank - 2], shape[rank - 1]);
    if (shape == graph.info(node.outputs[0]).shape) {
      Replace(node, "Transpose", {flatten->inputs[0]}, {{"perm", order}});
    }
  }
}

}  // namespace ragtime
