#include <bit>

#include "base/status.h"
#include "engine/framework/block_packing.h"
#include "engine/framework/fused.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"
#include "engine/tensor/small_types.h"
#include "engine/tensor/strided_copy.h"
#include "kernels/tiling.h"

namespace ragtime {
namespace {

// How a DequantizeLinear's scales lie along a matrix of weights.
struct ScaleLayout {
  int64_t block_size;
  Strides strides;  // For each output, and for each block.
};

std::optional<ScaleLayout> FindScaleLayout(const Node& dequantize, const Tensor& weights,
                                           const Tensor& scales, int depth_axis) {
  constexpr int64_t kUsualBlock = 128, kLeastBlock = 16, kLargestBlock = 4096;
  const auto size = dequantize.Get<int64_t>("block_size", 0);
  const bool is_along_depth = (dequantize.Get<int64_t>("axis", 1) + 2) % 2 == depth_axis;
  if (size == 0 || scales.size() == 1) {
    // Such weights of 8 bits have been left to FuseQdqProducts, or are meant to run in FP32.
    if (kInt8Types.Has(weights.dtype()) || (is_along_depth && scales.size() > 1))
      return std::nullopt;
    return ScaleLayout{kUsualBlock, {scales.size() > 1 ? 1 : 0, 0}};
  }
  if (!is_along_depth || size < kLeastBlock || size > kLargestBlock ||
      !std::has_single_bit<uint64_t>(size)) {
    return std::nullopt;
  }
  const int64_t width = scales.shape()[1];
  return ScaleLayout{size, depth_axis == 0 ? Strides{1, width} : Strides{width, 1}};
}

absl::Status FuseBlockProduct(Graph& graph, const Node& dequantize, const WeightBudget& budget,
                              Node& node) {
  const ValueInfoList list = graph.InputInfos(dequantize);
  const ValueInfos in = list;
  const auto is_fixed = [](const ValueInfo& info) { return info.is_constant() || !info.present(); };
  if (!std::ranges::all_of(in, is_fixed) || !kBlockTypes.Has(in[0].dtype) || in[0].rank() != 2 ||
      in[0].tensor->size() == 0) {
    return absl::OkStatus();
  }
  const Tensor& stored = *in[0].tensor;
  const int depth_axis = node.Get<int64_t>("transB", 0) != 0 ? 1 : 0;
  const std::optional<ScaleLayout> layout =
      FindScaleLayout(dequantize, stored, *in[1].tensor, depth_axis);
  if (!layout) return absl::OkStatus();

  const int64_t depth = stored.shape()[depth_axis], columns = stored.shape()[1 - depth_axis];
  const int64_t blocks = kernels::CeilDiv(depth, layout->block_size);
  const auto for_each_block = [&](const ValueInfo& given) -> absl::StatusOr<Tensor> {
    if (!given.present()) return Tensor();
    Arena heap;
    RAGTIME_ASSIGN_OR_RETURN(Tensor all,
                             Tensor::Allocate(given.dtype, {columns, blocks}, heap, budget));
    CopyStrided(all.shape(), ElementBytes(given.dtype), given.tensor->data(), layout->strides,
                all.mutable_data(), {blocks, 1});
    return all;
  };
  RAGTIME_ASSIGN_OR_RETURN(Tensor weights,
                           PackRows(depth_axis == 0 ? DeferTranspose(stored) : stored,
                                    blocks * layout->block_size, budget));
  RAGTIME_ASSIGN_OR_RETURN(Tensor scales, for_each_block(in[1]));
  RAGTIME_ASSIGN_OR_RETURN(Tensor zeros, for_each_block(in[2]));
  RAGTIME_ASSIGN_OR_RETURN(zeros, PackZeroPoints(zeros, stored.dtype(), columns, blocks, budget));

  const Attributes attributes = {{"bits", int64_t{BitsOf(stored.dtype())}},
                                 {"block_size", layout->block_size},
                                 {"K", depth},
                                 {"N", columns}};
  std::vector<ValueId> inputs(ops::BlockInput::kCount, kNoValue);
  inputs[ops::kX] = node.inputs[0];
  inputs[ops::kWeights] = graph.AddConstant(node.name + "/weights", std::move(weights));
  inputs[ops::kBias] = node.input(2);
  inputs[ops::BlockInput::kScales] = graph.AddConstant(node.name + "/scales", std::move(scales));
  if (zeros.present())
    inputs[ops::BlockInput::kZeroPoints] =
        graph.AddConstant(node.name + "/zeros", std::move(zeros));
  Replace(node, ops::kBlockLinear, inputs, attributes);
  return absl::OkStatus();
}

bool IsPlainProduct(const Graph& graph, const Node& node) {
  if (!node.IsOneOf("Gemm MatMul") || graph.info(node.inputs[0]).is_constant()) return false;
  return node.Get<int64_t>("transA", 0) == 0 && node.Get("alpha", 1.0F) == 1 &&
         (node.input(2) == kNoValue ||
          (node.Get("beta", 1.0F) == 1 &&
           IsPerColumn(graph.info(node.inputs[2]), graph.info(node.outputs[0]))));
}

}  // namespace

absl::Status FuseBlockProducts(Graph& graph, const Target& target) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    if (!IsPlainProduct(graph, node)) continue;
    if (const Node* dequantize = match.Producer(node.inputs[1], "DequantizeLinear"))
      RAGTIME_RETURN_IF_ERROR(FuseBlockProduct(graph, *dequantize, target.weight_budget, node));
  }
  return absl::OkStatus();
}

}  // namespace ragtime
