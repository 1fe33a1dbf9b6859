// The gradients of the operators that pick, repeat or overwrite some elements.

#include <algorithm>
#include <numeric>

#include "engine/gradients/backward.h"

namespace ragtime::gradients {
namespace {

Attributes AddingAlong(int64_t axis) { return {{"axis", axis}, {"reduction", std::string("add")}}; }

// This suits any node whose output elements are copies of those of input 0. Running it on their
// positions shows where each came from.
void Copies(Backward& b) {
  Node node = {b.node().op, b.node().opset, "", b.node().inputs, {}, b.node().attributes};
  node.inputs[0] = b.PositionsIn(b.x());
  if (node.op == "Pad" && b.has_input(2)) node.inputs[2] = kNoValue;  // Its mode does not read it.
  const ValueId sources = b.Reshape(b.Add(std::move(node), 1)[0], {-1});
  const ValueId sums =
      b("ScatterElements", {b.Reshape(b.ZerosLike(b.x()), {-1}), sources, b.Reshape(b.dy(), {-1})},
        AddingAlong(0));
  b.Give(0, b.ReshapeLike(sums, b.x()));
}

void GatherElements(Backward& b) {
  const bool is_top_k = b.node().op == "TopK";
  b.Give(0, b("ScatterElements", {b.ZerosLike(b.x()), is_top_k ? b.y(1) : b.x(1), b.dy()},
              AddingAlong(b.node().Get<int64_t>("axis", is_top_k ? -1 : 0))));
}

// Puts the gradient of `length` consecutive indices from `start` on back among zeros.
ValueId PadAlong(Backward& b, ValueId gradient, int axis, int64_t start, Term length) {
  const Term size = b.SizeOf(b.x(), axis);
  const Term from = start < 0 ? b.Apply("Max", {size + start, b.List({0})})
                              : b.Apply("Min", {size, b.List({start})});
  return b("Pad", {gradient, b.Concat({from, size - from - length}), kNoValue, b.List({axis})});
}

void Gather(Backward& b) {
  const ValueInfo indices = b.info(b.x(1));
  const std::optional<Shape> known = indices.StaticElements();
  if (!known || known->size() != 1 || indices.rank() > 1 || !b.info(b.x()).has_rank)
    return Copies(b);
  const int axis = b.AxisOf(b.x(), b.node().Get<int64_t>("axis", 0));
  const ValueId kept = b.Unsqueeze(b.dy(), indices.rank() == 0 ? Shape{axis} : Shape());
  b.Give(0, PadAlong(b, kept, axis, (*known)[0], {&b, b.List({1})}));
}

void Slice(Backward& b) {
  const std::optional<Shape> starts = b.StaticList("starts", 1), steps = b.StaticList("steps", 4);
  std::optional<Shape> axes = b.StaticList("axes", 3);
  if (!starts || !axes || !steps || std::ranges::count(*steps, 1) != std::ssize(*steps) ||
      !b.info(b.x()).has_rank)
    return Copies(b);
  if (axes->empty()) {
    axes->resize(starts->size());
    std::iota(axes->begin(), axes->end(), 0);
  }
  ValueId gradient = b.dy();
  for (size_t i = 0; i < std::min(starts->size(), axes->size()); ++i) {
    const int axis = b.AxisOf(b.x(), (*axes)[i]);
    const int64_t start = std::clamp((*starts)[i], -kMaxElements, kMaxElements);
    gradient = PadAlong(b, gradient, axis, start, b.SizeOf(b.y(), axis));
  }
  b.Give(0, gradient);
}

void Pad(Backward& b) {
  if (b.node().Get<std::string>("mode", "constant") != "constant") return Copies(b);
  const ValueId pads = b.has_input(1) ? b.input(1) : b.List(b.node().Get("pads", Shape()));
  b.Give(0, b("Pad", {b.dy(), b("Neg", {pads}), kNoValue, b.input(3)}));
}

void Resize(Backward& b) {
  const auto transformation = b.node().Get<std::string>("coordinate_transformation_mode", "");
  if (b.node().Get<std::string>("mode", "nearest") == "nearest" &&
      transformation != "tf_crop_and_resize")
    return Copies(b);
  b.Fail(Unsupported("Ragtime has its gradient only for the mode nearest, without a crop"));
}

// ONNX allows no repeated indices without a reduction.
void Scatter(Backward& b) {
  const auto reduction = b.node().Get<std::string>("reduction", "none");
  if (reduction != "none" && reduction != "add") {
    b.Fail(Unsupported("Ragtime has no gradient for the reduction {}", reduction));
    return;
  }
  const bool by_element = b.node().op == "ScatterElements";
  Attributes axis;
  if (by_element) axis["axis"] = b.node().Get<int64_t>("axis", 0);
  if (b.wants(0)) {
    b.Give(0, reduction == "add" ? b.dy().id
                                 : b(b.node().op, {b.dy(), b.x(1), b.ZerosLike(b.x(2))}, axis));
  }
  if (b.wants(2)) b.Give(2, b(by_element ? "GatherElements" : "GatherND", {b.dy(), b.x(1)}, axis));
}

constexpr GradientRule kIndexingRules[] = {
    {"Gather", Gather},        {"GatherElements TopK", GatherElements},
    {"GatherND Tile", Copies}, {"Pad", Pad},
    {"Resize", Resize},        {"ScatterElements ScatterND", Scatter},
    {"Slice", Slice},
};

}  // namespace
}  // namespace ragtime::gradients

constexpr ragtime::GradientRules ragtime::kIndexingGradients = gradients::kIndexingRules;
