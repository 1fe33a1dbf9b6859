#include "engine/passes/quantized/quant_params.h"

#include <cmath>

namespace ragtime {

std::optional<QuantParams> QuantParams::Of(const Graph& graph, const Node* node) {
  if (node == nullptr || !node->IsOneOf("QuantizeLinear DequantizeLinear")) return std::nullopt;
  const ValueInfoList list = graph.InputInfos(*node);
  const ValueInfos in = list;
  const DType dtype =
      node->op == "QuantizeLinear" ? graph.info(node->outputs[0]).dtype : in[0].dtype;
  const auto is_one_number = [](const ValueInfo& info) {
    return info.is_constant() && info.tensor->size() == 1;
  };
  if (!kInt8Types.Has(dtype) || !is_one_number(in[1]) || (in[2].present() && !is_one_number(in[2])))
    return std::nullopt;
  const float scale = *in[1].tensor->data<float>();
  if (!std::isnormal(scale) || scale < 0) return std::nullopt;
  return QuantParams{dtype, scale, in[2].present() ? in[2].tensor->IntAt(0) : 0};
}

}  // namespace ragtime
