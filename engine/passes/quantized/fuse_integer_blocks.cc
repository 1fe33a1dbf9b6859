#include <algorithm>

#include "engine/framework/fused.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"
#include "kernels/quantized/int8_depthwise.h"

namespace ragtime {
namespace {

using enum ops::ProductInput;

// Returns the shape of the weights, if the node is a 2D int8 convolution with an int8 output, and
// all its inputs but the first are constants.
const Shape* WeightsOf(const Graph& graph, const Node* node) {
  if (node == nullptr || node->op != ops::kIntegerConv ||
      graph.info(node->inputs[kX]).rank() != 4 ||
      !kInt8Types.Has(graph.info(node->outputs[0]).dtype)) {
    return nullptr;
  }
  const auto is_fixed = [&](ValueId id) { return id == kNoValue || graph.info(id).is_constant(); };
  if (!std::all_of(node->inputs.begin() + 1, node->inputs.end(), is_fixed)) return nullptr;
  return &graph.info(node->inputs[kWeights]).tensor->shape();
}

// As in FP32, only small weights go with images that are large enough to gain.
bool IsSmallPointwise(const Graph& graph, const Node* node) {
  constexpr int64_t kMostWeights = 8 << 10;
  const Shape* weights = WeightsOf(graph, node);
  return weights != nullptr && CountElements(*weights, 2) == 1 &&
         CountElements(*weights) <= kMostWeights && node->Get<int64_t>("group", 1) == 1 &&
         node->HasOnly("strides", 1) && node->HasOnly("pads", 0);
}

bool IsDepthwise(const Graph& graph, const Node* node) {
  const Shape* weights = WeightsOf(graph, node);
  return weights != nullptr && (*weights)[0] > 1 &&
         (*weights)[0] == node->Get<int64_t>("group", 1) && (*weights)[1] == 1 &&
         CountElements(*weights, 2) <= kernels::DepthwiseWeights::kMostTaps;
}

void AddStage(const Node& pointwise, const ops::IntegerStage& place, Node& block) {
  std::copy(pointwise.inputs.begin() + 1, pointwise.inputs.end(),
            block.inputs.begin() + place.first_input + 1);
  for (const char* name : {"to", "zero", ops::kActivation, ops::kSpills}) {
    if (const auto found = pointwise.attributes.find(name); found != pointwise.attributes.end())
      block.attributes[std::string(place.prefix) + name] = found->second;
  }
}

}  // namespace

// The nodes are visited backwards, so that a block includes its projection if it can.
void FuseIntegerInvertedResiduals(Graph& graph) {
  const Matcher match(graph);
  for (auto last = graph.nodes.rbegin(); last != graph.nodes.rend(); ++last) {
    const bool projects = IsSmallPointwise(graph, &*last);
    const Node* depthwise =
        projects ? match.SoleProducer(last->inputs[kX], ops::kIntegerConv) : &*last;
    if (!IsDepthwise(graph, depthwise)) continue;
    const Node* expansion = match.SoleProducer(depthwise->inputs[kX], ops::kIntegerConv);
    const bool expands = IsSmallPointwise(graph, expansion);
    if (!expands && !projects) continue;

    Node block = *depthwise;
    block.op = ops::kIntegerInvertedResidual;
    block.inputs.resize(size_t{3} * ops::IntegerInput::kCount, kNoValue);
    block.outputs = last->outputs;
    if (expands) {
      block.inputs[kX] = expansion->inputs[kX];
      AddStage(*expansion, ops::kExpansionStage, block);
    }
    if (projects) AddStage(*last, ops::kProjectionStage, block);
    *last = std::move(block);
  }
  DropDead(graph);
}

}  // namespace ragtime
