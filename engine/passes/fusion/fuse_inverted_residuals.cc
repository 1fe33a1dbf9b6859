#include "engine/framework/fused.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"
#include "kernels/f32/activation.h"

namespace ragtime {
namespace {

using enum ops::ProductInput;

class ResidualFuser {
 public:
  explicit ResidualFuser(const Graph& graph) : graph_(graph), match_(graph) {}

  // The block that ends with `last`, if there is one.
  std::optional<Node> BlockEndingWith(const Node& last) const {
    const Node* projection = IsSmallProduct(&last) ? &last : nullptr;
    const Node* depthwise =
        projection != nullptr ? match_.SoleProducer(last.inputs[kX], ops::kConv) : &last;
    if (!IsDepthwise(depthwise)) return std::nullopt;
    const Node* expansion = match_.SoleProducer(depthwise->inputs[kX], ops::kLinear);
    if (!IsSmallProduct(expansion) || expansion->input(kResidual) != kNoValue) expansion = nullptr;
    if (expansion == nullptr && projection == nullptr) return std::nullopt;

    const auto input = [](const Node* node, int i) {
      return node != nullptr ? node->input(i) : kNoValue;
    };
    const auto activation = [](const Node* node) {
      const kernels::Activation none;
      return node != nullptr ? node->Get(ops::kActivation, none) : none;
    };
    const ValueId residual = input(projection, kResidual);
    if (residual != kNoValue && graph_.info(residual).shape != SumsShape(last)) return std::nullopt;

    using Input = ops::InvertedResidualInput;
    Node block = *depthwise;
    block.op = ops::kInvertedResidual;
    block.inputs.assign(Input::kCount, kNoValue);
    block.inputs[Input::kX] = input(expansion != nullptr ? expansion : depthwise, kX);
    block.inputs[Input::kExpansionWeights] = input(expansion, kWeights);
    block.inputs[Input::kExpansionBias] = input(expansion, kBias);
    block.inputs[Input::kDepthwiseWeights] = input(depthwise, kWeights);
    block.inputs[Input::kDepthwiseBias] = input(depthwise, kBias);
    block.inputs[Input::kProjectionWeights] = input(projection, kWeights);
    block.inputs[Input::kProjectionBias] = input(projection, kBias);
    block.inputs[Input::kResidual] = residual;
    block.outputs = last.outputs;
    block.attributes.erase(ops::kActivation);
    block.attributes[ops::kExpansionActivation] = activation(expansion);
    block.attributes[ops::kDepthwiseActivation] = activation(depthwise);
    block.attributes[ops::kProjectionActivation] = activation(projection);
    return block;
  }

 private:
  bool IsPlain(const Node* node, const char* op) const {
    return node != nullptr && node->op == op && node->device == Device::kCpu &&
           node->input(kSlopes) == kNoValue && graph_.info(node->inputs[kX]).rank() == 4 &&
           graph_.info(node->inputs[kWeights]).is_constant() &&
           (node->input(kBias) == kNoValue || graph_.info(node->inputs[kBias]).is_constant());
  }

  // Small weights go with large images, which gain from the fusion. Larger weights are better read
  // once for a whole minibatch.
  bool IsSmallProduct(const Node* node) const {
    constexpr int64_t kMostWeights = 8 << 10;
    return IsPlain(node, ops::kLinear) && node->Get<int64_t>("transposed", 0) != 0 &&
           graph_.info(node->inputs[kWeights]).tensor->size() <= kMostWeights;
  }

  bool IsDepthwise(const Node* node) const {
    if (!IsPlain(node, ops::kConv) || node->input(kResidual) != kNoValue) return false;
    const Shape& shape = graph_.info(node->inputs[kWeights]).tensor->shape();
    return shape[0] > 1 && shape[0] == node->Get<int64_t>("group", 1) && shape[1] == 1;
  }

  Dims SumsShape(const Node& product) const {
    Dims shape = graph_.info(product.inputs[kX]).shape;
    shape.back() = graph_.info(product.inputs[kWeights]).shape[0];
    return shape;
  }

  const Graph& graph_;
  const Matcher match_;
};

}  // namespace

// The nodes are visited backwards, so that a block includes its projection if it can.
void FuseInvertedResiduals(Graph& graph) {
  const ResidualFuser fuser(graph);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::optional<Node> block = fuser.BlockEndingWith(*node)) *node = *std::move(block);
  }
  DropDead(graph);
}

}  // namespace ragtime
