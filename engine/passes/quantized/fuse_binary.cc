// Finds each Conv whose input holds only signs, and whose filters each hold plus or minus one
// value.

#include <algorithm>
#include <cmath>

#include "engine/framework/deferred.h"
#include "engine/framework/fused.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

using enum ops::ProductInput;
using ops::BinaryConvInput;

bool IsSign(std::optional<double> value) { return value && (*value == 0 || std::abs(*value) == 1); }

// Returns the magnitude of each filter's weights, if all the weights within each filter have the
// same one.
std::optional<std::vector<float>> Magnitudes(const Tensor& weights) {
  const int64_t depth = CountElements(weights.shape(), 1);
  std::vector<float> sizes;
  for (int64_t i = 0; i < weights.shape()[0]; ++i) {
    const absl::StatusOr<Tensor> row = ReadRows(weights, i, 1, /*budget=*/nullptr);
    if (!row.ok()) return std::nullopt;
    const auto* filter = row->data<float>();
    const float size = sizes.emplace_back(std::abs(*filter));
    if (!std::isfinite(size) ||
        !std::all_of(filter, filter + depth, [&](float w) { return std::abs(w) == size; }))
      return std::nullopt;
  }
  return sizes;
}

class SignFinder {
 public:
  explicit SignFinder(const Graph& graph) : graph_(graph), match_(graph) {}

  // Describes a convolution's input as `scale` times the signs of `value`, with padding.
  struct Source {
    ValueId value;
    double scale = 1;
    int64_t zero_sign = 0;
    int64_t pad_value = 0;
    Shape pads;  // These are added to the convolution's own pads.
  };

  std::optional<Source> Find(const Node& conv) const {
    const Matcher::Scaled outer = match_.Unscale(conv.inputs[kX]);
    Source source = {outer.value, outer.scale};
    if (const Node* pad = match_.Producer(source.value, "Pad")) LookThrough(*pad, conv, source);
    if (!std::isnormal(source.scale) || !HoldsSigns(source.value)) return std::nullopt;

    if (const Node* sign = match_.Producer(source.value, "Sign")) {
      source.value = sign->inputs[0];
    } else if (const Node* where = match_.Producer(source.value, "Where")) {
      const Node* test = match_.Producer(where->inputs[0]);
      if (test != nullptr && test->IsOneOf("Greater GreaterOrEqual") &&
          Uniform(test->inputs[1]) == 0 && Uniform(where->inputs[1]) == 1 &&
          Uniform(where->inputs[2]) == -1 &&
          graph_.info(test->inputs[0]).shape == graph_.info(source.value).shape) {
        source.value = test->inputs[0];
        source.zero_sign = test->op == "Greater" ? -1 : 1;
      }
    }
    return source;
  }

 private:
  // Returns the value of an FP32 tensor's elements, if it is known that they all have the same one.
  std::optional<double> Uniform(ValueId id) const {
    const Node* filler = match_.Producer(id, "ConstantOfShape");
    const Tensor values = filler != nullptr               ? filler->Get("value", Tensor())
                          : graph_.info(id).is_constant() ? *graph_.info(id).tensor
                                                          : Tensor();
    if (values.dtype() != DType::kFloat32 || values.size() == 0) return std::nullopt;
    const auto* first = values.data<float>();
    return std::count(first, first + values.size(), *first) == values.size()
               ? std::optional<double>(*first)
               : std::nullopt;
  }

  std::optional<double> PadValue(const Node& pad) const {
    return pad.input(2) != kNoValue ? Uniform(pad.inputs[2]) : pad.Get("value", 0.0F);
  }

  // Whether every element is -1, 0 or 1. A pool's window may be empty if there is padding.
  bool HoldsSigns(ValueId id) const {
    for (const Node* node = match_.Producer(id); node != nullptr;
         node = match_.Producer(node->inputs[0])) {
      if (node->op == "Sign") return true;
      if (node->op == "Where")
        return IsSign(Uniform(node->inputs[1])) && IsSign(Uniform(node->inputs[2]));
      const bool keeps = node->op == "Pad" ? IsSign(PadValue(*node))
                         : node->op == "MaxPool"
                             ? node->HasOnly("pads", 0) && node->HasOnly("dilations", 1)
                             : node->IsOneOf("Reshape Slice Transpose");
      if (!keeps) break;
    }
    return false;
  }

  void LookThrough(const Node& pad, const Node& conv, Source& source) const {
    const std::optional<Shape> pads = pad.input(1) != kNoValue
                                          ? graph_.info(pad.inputs[1]).StaticElements()
                                          : pad.Get("pads", Shape());
    const std::optional<double> value = PadValue(pad);
    const Matcher::Scaled inner = match_.Unscale(pad.inputs[0]);
    const int64_t rank = graph_.info(conv.outputs[0]).rank();
    if (!pads || std::ssize(*pads) != 2 * rank || !value || !IsSign(*value / inner.scale) ||
        pad.input(3) != kNoValue || pad.attributes.contains("axes") ||
        pad.Get<std::string>("mode", "constant") != "constant" ||
        conv.Get<std::string>("auto_pad", "NOTSET") != "NOTSET" ||
        (*value != 0 && !conv.HasOnly("pads", 0))) {
      return;
    }
    Shape of_image;
    for (int64_t i = 0; i < 2 * rank; ++i) {
      if ((*pads)[i] < 0 || (*pads)[i] > kMaxElements / 4 || (i % rank < 2 && (*pads)[i] != 0))
        return;
      if (i % rank >= 2) of_image.push_back((*pads)[i]);
    }
    source = {inner.value, source.scale * inner.scale, 0,
              static_cast<int64_t>(*value / inner.scale), of_image};
  }

  const Graph& graph_;
  const Matcher match_;
};

}  // namespace

void FuseBinary(Graph& graph) {
  const SignFinder finder(graph);
  std::vector<size_t> convolutions;
  for (Node& node : graph.nodes) {
    const Tensor* weights = node.op == "Conv" ? graph.info(node.inputs[kWeights]).tensor : nullptr;
    if (weights == nullptr || !graph.info(node.outputs[0]).has_rank) continue;
    // With one channel in each group, a word would hold one sign.
    if (weights->shape()[1] == 1 && node.Get<int64_t>("group", 1) > 1) continue;
    std::optional<SignFinder::Source> source = finder.Find(node);
    std::optional<std::vector<float>> scales = source ? Magnitudes(*weights) : std::nullopt;
    if (!scales) continue;

    for (float& scale : *scales) scale = static_cast<float>(scale * source->scale);
    node.op = ops::kBinaryConv;
    node.inputs.resize(BinaryConvInput::kCount, kNoValue);
    node.inputs[kX] = source->value;
    node.inputs[BinaryConvInput::kScales] =
        graph.AddConstant(node.name + "/scales", Tensor::Of<float>({std::ssize(*scales)}, *scales));
    node.attributes["zero_sign"] = source->zero_sign;
    node.attributes["pad_value"] = source->pad_value;
    if (!source->pads.empty()) {
      const Shape own = node.Get("pads", Shape());
      for (size_t i = 0; i < own.size(); ++i) source->pads[i] += own[i];
      node.attributes["pads"] = source->pads;
    }
    convolutions.push_back(&node - graph.nodes.data());
  }
  WrapInTransposes(graph, convolutions);
}

}  // namespace ragtime
