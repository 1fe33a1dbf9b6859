#include "engine/passes/chain.h"

#include <algorithm>

#include "base/status.h"
#include "engine/framework/evaluate.h"
#include "engine/operators/registry.h"

namespace ragtime {

std::optional<Chain> Chain::Find(const Graph& graph, const Matcher& match, ValueId end,
                                 bool per_column, absl::FunctionRef<bool(ValueId)> is_start) {
  constexpr size_t kMostNodes = 16;
  Chain chain;
  for (chain.start_ = end; chain.nodes_.size() < kMostNodes;) {
    chain.alone_ = chain.alone_ && match.IsReadOnce(chain.start_);
    if (is_start(chain.start_)) return chain;
    const Node* node = match.Producer(chain.start_);
    const bool scales = node != nullptr && node->IsOneOf("QuantizeLinear DequantizeLinear");
    if (node == nullptr ||
        !(scales || node->IsOneOf(kOfFirstInput) || node->IsOneOf(kBroadcasting) ||
          node->op == "ragtime.BatchNormalization"))
      break;

    const ValueInfo& result = graph.info(chain.start_);
    int varying = 0;
    for (const ValueId input : node->inputs) {
      if (input == kNoValue) continue;
      const ValueInfo& info = graph.info(input);
      if (!info.is_constant()) {
        ++varying;
        chain.start_ = input;
      } else if (info.tensor->size() != 1 &&
                 (!per_column || scales || !IsPerColumn(info, result))) {
        return std::nullopt;
      }
    }
    const ValueInfo& source = graph.info(chain.start_);
    if (varying != 1 || !source.has_rank || source.rank() != result.rank() ||
        (per_column && source.shape.back() != result.shape.back())) {
      break;
    }
    chain.nodes_.insert(chain.nodes_.begin(), node);
  }
  return std::nullopt;
}

absl::StatusOr<Tensor> Chain::Apply(const Graph& graph, const Target& target,
                                    const Tensor& rows) const {
  Shape shape(std::max(graph.info(start_).rank(), 2), 1);
  std::ranges::copy(rows.shape(), shape.end() - 2);
  Tensor values = rows.Reshaped(shape);
  for (const Node* node : nodes_) {
    RAGTIME_ASSIGN_OR_RETURN(const std::unique_ptr<Operator> op,
                             MakeOperator(graph, *node, target));
    std::vector<const Tensor*> inputs;
    for (const ValueInfo& info : graph.InputInfos(*node))
      inputs.push_back(info.present() && !info.is_constant() ? &values : info.tensor);
    constexpr int64_t kMostBytes = int64_t{1} << 30;
    RAGTIME_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                             Evaluate(*op, inputs, 1, kMostBytes));
    values = outputs[0];
  }
  return values;
}

}  // namespace ragtime
