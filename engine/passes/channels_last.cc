// Converts images from NCHW to NHWC. An image operator writes an NHWC version of its output, and a
// Transpose of that defines the original value. Nodes that can read the NHWC version instead do so,
// and write NHWC versions of their own outputs. So a Transpose is dead unless some node needs NCHW.

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "engine/framework/axes.h"
#include "engine/framework/fused.h"
#include "engine/gradients/nodes.h"
#include "engine/operators/shape/transposing.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

constexpr const char* kWindows = "Conv ConvTranspose MaxPool AveragePool LpPool";
constexpr const char* kNorms = "BatchNormalization InstanceNormalization GroupNormalization";
constexpr const char* kReductions = "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum";

class NhwcConverter {
 public:
  explicit NhwcConverter(Graph& graph) : graph_(graph) {}

  void Visit(Node node) {
    const bool follows = computed_in_nhwc_.contains(node.input(0));
    // The later passes take every NHWC convolution to be FP32.
    const ValueInfo& result = graph_.info(node.outputs[0]);
    if (!result.has_rank ||
        (node.IsOneOf("Conv ConvTranspose") && result.dtype != DType::kFloat32)) {
      graph_.nodes.push_back(std::move(node));
      return;
    }
    if (node.op == ops::kIntegerConv || node.op == ops::kBinaryConv ||
        node.op == ops::kMaxPoolGradient || node.op == ops::kAveragePoolGradient)
      already_last_.insert(node.outputs[0]);
    if (node.op == "Transpose" && already_last_.contains(node.inputs[0])) {
      computed_in_nhwc_.insert(node.outputs[0]);
      nhwc_versions_[node.outputs[0]] = node.inputs[0];
    }
    if (node.IsOneOf(kWindows) || (follows && node.IsOneOf(kNorms))) {
      node.op = "ragtime." + node.op;
      Convert(std::move(node), 1);
      return;
    }
    const bool any_follows = std::ranges::any_of(
        node.inputs, [&](ValueId id) { return computed_in_nhwc_.contains(id); });
    if ((any_follows && Broadcasts(node)) ||
        (follows && Follow(node, graph_.info(node.inputs[0]).rank())))
      return;
    graph_.nodes.push_back(std::move(node));
  }

 private:
  // Each of the next four functions converts the node to NHWC if it can, and returns whether it
  // did.

  bool Broadcasts(Node& node) {
    const ValueInfo& result = graph_.info(node.outputs[0]);
    const auto fits = [&](ValueId id) {
      const ValueInfo& info = graph_.info(id);
      return info.rank() == result.rank() ||
             (!computed_in_nhwc_.contains(id) && (info.is_constant() || info.rank() == 0));
    };
    if (!(node.IsOneOf(kBroadcasting) ||
          node.IsOneOf("Concat ragtime.ClipGradient ragtime.GeluGradient")) ||
        !std::ranges::all_of(node.inputs, fits)) {
      return false;
    }
    if (node.op == "Concat")
      node.attributes["axis"] = Moved({node.Get<int64_t>("axis", 0)}, result.rank())[0];
    Convert(node, node.inputs.size());
    return true;
  }

  bool Follow(Node& node, int rank) {
    Shape all(rank);
    std::iota(all.begin(), all.end(), 0);
    if (node.op == "Shape") return ReorderSizes(node, rank);
    if (node.op == "GlobalAveragePool" || node.op == "GlobalMaxPool") {
      node.op = node.op == "GlobalMaxPool" ? "ReduceMax" : "ReduceMean";
      node.attributes["axes"] = Shape(all.begin() + 2, all.end());
    }
    if (node.IsOneOf(kReductions)) return Reduce(node, rank);
    if (node.op == "Split" || (node.op == "Softmax" && node.opset >= 13)) {
      node.attributes["axis"] =
          Moved({node.Get<int64_t>("axis", node.op == "Split" ? 0 : -1)}, rank)[0];
    } else if (node.IsOneOf("Pad Resize Slice")) {
      const int input = node.op == "Resize" ? 4 : 3;
      const std::optional<Shape> axes = AxesOf(node, input);
      if (!axes || (axes->empty() && node.op == "Slice")) return false;
      SetAxes(node, input, Moved(axes->empty() ? all : *axes, rank));
    } else if (node.IsOneOf("QuantizeLinear DequantizeLinear")) {
      if (NumElements(graph_.info(node.inputs[1]).shape) != 1) return false;
    } else if (!node.IsOneOf(kOfFirstInput) && node.op != "DynamicQuantizeLinear") {
      return false;
    }
    Convert(node, 1);
    return true;
  }

  bool Reduce(Node& node, int rank) {
    const std::optional<Shape> axes = AxesOf(node, 1);
    const bool keeps = node.Get<int64_t>("keepdims", 1) != 0;
    if (!axes || axes->empty()) return false;
    // If a reduction drops all the spatial axes, what is left is the same in NCHW and in NHWC.
    const Shape moved = Moved(*axes, rank);
    const auto of_image = [&](int64_t axis) { return axis > 0 && axis < rank - 1; };
    if (!keeps && std::ranges::count_if(moved, of_image) != rank - 2) return false;
    SetAxes(node, 1, moved);
    if (keeps) {
      Convert(node, 1);
    } else {
      node.inputs[0] = nhwc_versions_.at(node.inputs[0]);
      graph_.nodes.push_back(node);
    }
    return true;
  }

  bool ReorderSizes(const Node& node, int rank) {
    const auto bound = [&](const char* name, int64_t fallback) {
      const int64_t axis = node.Get(name, fallback);
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    Shape axes;
    for (int64_t axis = bound("start", 0); axis < bound("end", rank); ++axis) axes.push_back(axis);
    const ValueId sizes = graph_.AddValue(node.name + "/channels_last");
    const ValueId places = graph_.AddConstant(
        node.name + "/order", Tensor::Of<int64_t>({std::ssize(axes)}, Moved(axes, rank)));
    graph_.nodes.push_back(
        {"Shape", node.opset, node.name, {nhwc_versions_.at(node.inputs[0])}, {sizes}});
    graph_.nodes.push_back({"Gather", node.opset, node.name, {sizes, places}, node.outputs});
    return true;
  }

  // Has the node read the NHWC versions of its first `count` inputs, and write those of its
  // outputs.
  void Convert(Node node, size_t count) {
    int rank = 0;
    for (size_t i = 0; i < count; ++i) rank = std::max(rank, graph_.info(node.inputs[i]).rank());
    for (size_t i = 0; i < count; ++i) node.inputs[i] = NhwcVersionOf(node.inputs[i], rank, node);
    std::vector<ValueId> originals;
    for (ValueId& output : node.outputs) {
      if (graph_.info(output).rank() == 0) continue;
      originals.push_back(output);
      computed_in_nhwc_.insert(output);
      output = nhwc_versions_[output] =
          graph_.AddValue(graph_.values[output].name + "/channels_last");
    }
    graph_.nodes.push_back(node);
    for (const ValueId original : originals)
      Transpose(nhwc_versions_[original], InverseOrder(ChannelsLastOrder(rank)), original, node);
  }

  ValueId NhwcVersionOf(ValueId id, int rank, const Node& reader) {
    const Value value = graph_.values[id];
    if (value.info.rank() == 0) return id;
    if (value.info.rank() == rank && nhwc_versions_.contains(id)) return nhwc_versions_[id];
    ValueId source = id;
    // This is a constant, and the next constant folding transposes it.
    if (value.info.rank() < rank) {
      Shape shape = value.constant->shape();
      shape.insert(shape.begin(), rank - shape.size(), 1);
      source = graph_.AddConstant(value.name, value.constant->Reshaped(shape));
    }
    const ValueId nhwc = nhwc_versions_[source] = graph_.AddValue(value.name + "/channels_last");
    Transpose(source, ChannelsLastOrder(rank), nhwc, reader);
    return nhwc;
  }

  void Transpose(ValueId from, const Shape& order, ValueId to, const Node& near) {
    graph_.nodes.push_back({"Transpose", near.opset, near.name, {from}, {to}, {{"perm", order}}});
  }

  static Shape Moved(Shape axes, int rank) {
    const Shape places = InverseOrder(ChannelsLastOrder(rank));
    for (int64_t& axis : axes) axis = places[axis < 0 ? axis + rank : axis];
    return axes;
  }

  // Returns an empty list if the node names no axes. Returns nullopt if they are unknown, or if
  // input 0 lacks one of them.
  std::optional<Shape> AxesOf(const Node& node, int input) const {
    const std::optional<Shape> axes = node.input(input) == kNoValue
                                          ? node.Get("axes", Shape())
                                          : graph_.info(node.inputs[input]).StaticElements();
    return axes && ResolveAxes(*axes, graph_.info(node.inputs[0]).rank()).ok() ? axes
                                                                               : std::nullopt;
  }

  // Our operators take axes as an attribute at any opset.
  static void SetAxes(Node& node, int input, const Shape& axes) {
    if (node.input(input) != kNoValue) node.inputs[input] = kNoValue;
    node.attributes["axes"] = axes;
  }

  Graph& graph_;
  std::map<ValueId, ValueId> nhwc_versions_;  // The keys are the NCHW values.
  // The outputs of int8 and binary convolutions and of pools' gradients, which are made as NHWC
  // nodes between two Transposes.
  std::set<ValueId> already_last_;
  std::set<ValueId> computed_in_nhwc_;  // The values that are Transposes of their NHWC versions.
};

}  // namespace

void MoveChannelsLast(Graph& graph) {
  NhwcConverter converter(graph);
  for (Node& node : std::exchange(graph.nodes, {})) converter.Visit(std::move(node));
}

}  // namespace ragtime
