#include <algorithm>

#include "base/status.h"
#include "engine/framework/deferred.h"
#include "engine/framework/evaluate.h"
#include "engine/framework/heap_trimmer.h"
#include "engine/passes/fold_deferred.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"

namespace ragtime {
namespace {

constexpr int64_t kMostGrowth = 4;
constexpr int64_t kAlwaysAffordableBytes = 4 << 20;

// Returns the node's outputs, or none if they cannot be computed before a request comes.
absl::StatusOr<std::vector<Tensor>> Fold(const Graph& graph, const Node& node,
                                         const std::shared_ptr<const Operator>& op,
                                         int64_t allowance, const WeightBudget& budget) {
  std::vector<Tensor> outputs;
  // A constant has no layout, and UnpackSequence needs its input to keep one.
  if (graph.info(node.outputs[0]).layout >= kFirstNested || !node.IsPure()) return outputs;
  if (node.outputs.size() == 1) {
    if (auto sizes = TensorFromSymbolicValues(graph.info(node.outputs[0])))
      return std::vector{*sizes};
  }
  const ValueInfoList in = graph.InputInfos(node);
  int64_t most_bytes = kAlwaysAffordableBytes;
  for (const ValueInfo& input : in) {
    if (input.present() && !input.is_constant()) return outputs;
    if (input.is_constant()) most_bytes += kMostGrowth * input.tensor->byte_size();
  }
  most_bytes = std::min(most_bytes, allowance);
  if (const std::optional<Tensor> deferred = FoldDeferred(graph, node, op)) {
    if (deferred->byte_size() <= most_bytes) outputs.push_back(*deferred);
    return outputs;
  }

  std::vector<Tensor> with_data(in.size());
  std::vector<const Tensor*> inputs;
  for (size_t i = 0; i < in.size(); ++i) {
    inputs.push_back(in[i].tensor);
    if (!in[i].is_constant() || op->Aliases()) continue;
    RAGTIME_ASSIGN_OR_RETURN(with_data[i], ReadWhole(*in[i].tensor, budget));
    inputs[i] = &with_data[i];
  }
  auto result = Evaluate(*op, inputs, static_cast<int>(node.outputs.size()), most_bytes, budget);
  const bool is_too_large =
      absl::IsResourceExhausted(result.status()) && !IsOutOfMemory(result.status());
  return is_too_large ? outputs : result;
}

// Returns the last node that reads each value, or null if the graph returns the value.
std::vector<const Node*> FindLastReaders(const Graph& graph) {
  std::vector<const Node*> readers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) readers[input] = &node;
    }
  }
  for (const Graph::Output& output : graph.outputs) readers[output.value] = nullptr;
  return readers;
}

}  // namespace

// Validates as it goes, since each new constant tells more about the shapes after it.
absl::Status FoldConstants(Graph& graph, const Target& target, Folding folding,
                           int64_t& allowance) {
  Validator validator(graph, target);
  std::vector<const Node*> last_readers = FindLastReaders(graph);
  std::vector<Node> kept;
  const auto keep = [&](Node& node) {
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) last_readers[input] = nullptr;
    }
    kept.push_back(std::move(node));
  };
  // Without this, a weight would be in memory in every form that a chain of nodes gives it.
  HeapTrimmer trimmer;
  const auto free_inputs = [&](const Node& node) {
    for (const ValueId input : node.inputs) {
      if (input == kNoValue || last_readers[input] != &node || !graph.values[input].constant)
        continue;
      trimmer.WillFree(*graph.values[input].constant);
      graph.values[input] = {};
    }
  };
  for (Node& node : graph.nodes) {
    RAGTIME_ASSIGN_OR_RETURN(const std::shared_ptr<const Operator> op, validator.Visit(node));
    if (folding == Folding::kKeepQuantized && node.op == "DequantizeLinear") {
      keep(node);
      continue;
    }
    // Layers that share a weight go on sharing one tensor, and so its prepared form.
    if (node.op == "Identity" && graph.info(node.inputs[0]).is_constant()) {
      graph.values[node.outputs[0]].constant = graph.values[node.inputs[0]].constant;
      graph.values[node.outputs[0]].info = graph.info(node.inputs[0]);
      free_inputs(node);
      continue;
    }
    RAGTIME_ASSIGN_OR_RETURN(
        std::vector<Tensor> outputs,
        Within(node.Label(), Fold(graph, node, op, allowance, target.weight_budget)));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!op->Aliases()) allowance -= outputs[i].byte_size();
      graph.values[node.outputs[i]].SetConstant(std::move(outputs[i]));
    }
    if (outputs.empty()) {
      keep(node);
    } else {
      free_inputs(node);
    }
  }
  graph.nodes = std::move(kept);
  return absl::OkStatus();
}

}  // namespace ragtime
