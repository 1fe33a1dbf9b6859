// The passes that apply the setting "precision" on the CPU.

#include "engine/framework/fused.h"
#include "engine/passes/passes.h"
#include "kernels/quantized/quantize_floats.h"

namespace ragtime {
namespace {

// With fewer inputs or outputs, quantising the rows and scaling the sums would cost about as much
// as the multiplications save.
bool GainsFromInt8(int64_t inputs, int64_t outputs) {
  return inputs >= kernels::kShortestQuantizedRow && inputs <= kernels::kLongestQuantizedRow &&
         outputs >= kernels::kShortestQuantizedRow;
}

}  // namespace

void UseBfloats(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op == ops::kLinear) node.op = ops::kBfloatLinear;
    if (node.op != ops::kConv) continue;
    // A BF16 dot product takes two input channels at once, so a depthwise filter has nothing to
    // gain.
    const ValueInfo& weights = graph.info(node.inputs[ops::kWeights]);
    if (weights.is_constant() && weights.rank() > 1 && weights.shape[1] != 1)
      node.op = ops::kBfloatConv;
  }
}

void UseInt8(Graph& graph, const Target& target) {
  for (Node& node : graph.nodes) {
    if (node.op != ops::kLinear && node.op != ops::kConv) continue;
    const Tensor* weights = graph.info(node.inputs[ops::kWeights]).tensor;
    if (weights == nullptr || weights->rank() < 2) continue;
    const Shape& shape = weights->shape();
    if (node.op == ops::kLinear) {
      const int64_t transposed = node.Get<int64_t>("transposed", 0);
      if (GainsFromInt8(shape[transposed], shape[1 - transposed]))
        node.op =
            target.quantizes_by_blocks ? ops::kBlockQuantizedLinear : ops::kRowQuantizedLinear;
    } else if (CountElements(shape, 2) == 1 && node.Get<int64_t>("group", 1) == 1 &&
               GainsFromInt8(shape[1], shape[0])) {
      node.op = ops::kRowQuantizedConv;
    }
  }
}

}  // namespace ragtime
