#include "engine/passes/fold_deferred.h"

#include <limits>
#include <vector>

#include "base/status.h"
#include "engine/framework/deferred.h"
#include "engine/framework/evaluate.h"

namespace ragtime {
namespace {

// This is enough for a transposed copy in FP16 that the graph transposes back.
constexpr int kMostRecipes = 4;

absl::StatusOr<Tensor> Apply(const Operator& op, const std::vector<Tensor>& operands,
                             const WeightBudget& budget) {
  std::vector<const Tensor*> inputs;
  inputs.reserve(operands.size());
  for (const Tensor& operand : operands) inputs.push_back(&operand);
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                           Evaluate(op, inputs, 1, std::numeric_limits<int64_t>::max(), budget));
  return outputs[0];
}

std::optional<Tensor> DeferredTranspose(const Node& node, const Tensor& weights) {
  const Shape order = node.Get("perm", Shape());
  if (weights.rank() != 2 || order == Shape{0, 1}) return std::nullopt;
  if (IsSlowByRows(weights) && !TransposeSource(weights)) return std::nullopt;
  return DeferTranspose(weights);
}

Tensor DeferredCast(const std::shared_ptr<const Operator>& op, const Tensor& weights, DType to) {
  // A transpose stays outermost, where a matrix multiplication can absorb it.
  const std::optional<Tensor> source = TransposeSource(weights);
  const Tensor cast = DeferMap(source.value_or(weights), to, "cast",
                               [op](const Tensor& rows, int64_t, const WeightBudget& budget) {
                                 return Apply(*op, {rows}, budget);
                               });
  return source ? DeferTranspose(cast) : cast;
}

std::optional<Tensor> DeferredDequantize(const Node& node,
                                         const std::shared_ptr<const Operator>& op, ValueInfos in) {
  const Tensor &weights = *in[0].tensor, &scale = *in[1].tensor;
  const auto axis = node.Get<int64_t>("axis", 1), block = node.Get<int64_t>("block_size", 0);
  const bool along_rows = axis == 0 || axis == -weights.rank();
  if (scale.size() > 1 && along_rows && block > 0) return std::nullopt;
  const bool varies_by_row = scale.size() > 1 && (along_rows || block > 0);

  std::vector<Tensor> parameters = {scale};
  if (in[2].present()) parameters.push_back(in[2].tensor->Reshaped(scale.shape()));
  std::string name = fmt::format("dequantized along {} in blocks of {}", axis, block);
  for (const Tensor& parameter : parameters) name += " with " + IdentityOf(parameter);
  const auto map = [op, parameters, varies_by_row](
                       const Tensor& rows, int64_t first,
                       const WeightBudget& budget) -> absl::StatusOr<Tensor> {
    std::vector<Tensor> operands = {rows};
    for (Tensor parameter : parameters) {
      if (varies_by_row) {
        RAGTIME_ASSIGN_OR_RETURN(parameter, ReadRows(parameter, first, rows.shape()[0], budget));
      }
      operands.push_back(std::move(parameter));
    }
    return Apply(*op, operands, budget);
  };
  return DeferMap(weights, DType::kFloat32, name, map);
}

}  // namespace

std::optional<Tensor> FoldDeferred(const Graph& graph, const Node& node,
                                   const std::shared_ptr<const Operator>& op) {
  if (!node.IsOneOf("Cast DequantizeLinear Transpose")) return std::nullopt;
  const ValueInfoList in = graph.InputInfos(node);
  const Tensor& weights = *in[0].tensor;
  const DType to = graph.info(node.outputs[0]).dtype;
  if (!IsWorthDeferring(weights.dtype(), weights.shape()) ||
      !IsWorthDeferring(to, weights.shape()) || RecipeDepth(weights) >= kMostRecipes) {
    return std::nullopt;
  }
  if (node.op == "Transpose") return DeferredTranspose(node, weights);
  if (node.op == "Cast") return DeferredCast(op, weights, to);
  return DeferredDequantize(node, op, in);
}

}  // namespace ragtime
