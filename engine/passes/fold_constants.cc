#include <algorithm>

#include "base/status.h"
#include "engine/framework/evaluate.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"

namespace ragtime {
namespace {

constexpr int64_t kMostGrowth = 4;
constexpr int64_t kAlwaysAffordableBytes = 4 << 20;

// Returns the node's outputs, or none if they cannot be computed before a request comes.
absl::StatusOr<std::vector<Tensor>> Fold(const Graph& graph, const Node& node, const Operator& op,
                                         int64_t allowance) {
  std::vector<Tensor> outputs;
  // A constant has no layout, and UnpackSequence needs its input to keep one.
  if (graph.info(node.outputs[0]).layout >= kFirstNested || !node.IsPure()) return outputs;
  if (node.outputs.size() == 1) {
    if (auto sizes = TensorFromSymbolicValues(graph.info(node.outputs[0])))
      return std::vector{*sizes};
  }
  std::vector<const Tensor*> inputs;
  int64_t most_bytes = kAlwaysAffordableBytes;
  for (const ValueInfo& input : graph.InputInfos(node)) {
    if (input.present() && !input.is_constant()) return outputs;
    inputs.push_back(input.tensor);
    if (input.is_constant()) most_bytes += kMostGrowth * input.tensor->byte_size();
  }
  auto result =
      Evaluate(op, inputs, static_cast<int>(node.outputs.size()), std::min(most_bytes, allowance));
  return absl::IsResourceExhausted(result.status()) ? outputs : result;
}

}  // namespace

// Validates as it goes, since each new constant tells more about the shapes after it.
absl::Status FoldConstants(Graph& graph, const Target& target, Folding folding,
                           int64_t& allowance) {
  Validator validator(graph, target);
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    RAGTIME_ASSIGN_OR_RETURN(const std::unique_ptr<Operator> op, validator.Visit(node));
    if (folding == Folding::kKeepQuantized && node.op == "DequantizeLinear") {
      kept.push_back(std::move(node));
      continue;
    }
    // Layers that share a weight go on sharing one tensor, and so its prepared form.
    if (node.op == "Identity" && graph.info(node.inputs[0]).is_constant()) {
      graph.values[node.outputs[0]].constant = graph.values[node.inputs[0]].constant;
      graph.values[node.outputs[0]].info = graph.info(node.inputs[0]);
      continue;
    }
    RAGTIME_ASSIGN_OR_RETURN(std::vector<Tensor> outputs,
                             Within(node.Label(), Fold(graph, node, *op, allowance)));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!op->Aliases()) allowance -= outputs[i].byte_size();
      graph.values[node.outputs[i]].SetConstant(std::move(outputs[i]));
    }
    if (outputs.empty()) kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
  return absl::OkStatus();
}

}  // namespace ragtime
