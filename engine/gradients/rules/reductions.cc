// The gradients of reductions, softmaxes and running sums.

#include <algorithm>
#include <numeric>

#include "engine/gradients/backward.h"

namespace ragtime::gradients {
namespace {

Shape AxesFromTo(int first, int end) {
  Shape axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// A reduction's axes, and its output and that output's gradient with those axes kept.
struct Reduced {
  explicit Reduced(Backward& b) : y(b.y()), dy(b.dy()) {
    const int rank = b.RankOf(b.x());
    if (b.node().op.starts_with("Global")) {
      axes = AxesFromTo(2, rank);
      return;
    }
    const std::optional<Shape> given = b.StaticList("axes", 1);
    if (!given) b.Fail(Unsupported("its gradient needs axes that are known at load"));
    axes = given.value_or(Shape());
    if (axes.empty() && b.node().Get<int64_t>("noop_with_empty_axes", 0) == 0)
      axes = AxesFromTo(0, rank);
    if (b.node().Get<int64_t>("keepdims", 1) != 0) return;
    y.id = b.Unsqueeze(y, axes);
    dy.id = b.Unsqueeze(dy, axes);
  }

  Shape axes;
  Term y;
  Term dy;
};

void ReduceSum(Backward& b) { b.Give(0, b("Expand", {Reduced(b).dy, b.ShapeOf(b.x())})); }

void ReduceMean(Backward& b) {
  const Reduced reduced(b);
  Term count = {&b, b.List({1})};
  for (const int64_t axis : reduced.axes) count = count * b.SizeOf(b.x(), static_cast<int>(axis));
  const Term divisor = {&b, b.Reshape(b.Cast(count, b.info(b.x()).dtype), {})};
  b.Give(0, b("Expand", {reduced.dy / divisor, b.ShapeOf(b.x())}));
}

// A vector of zeros gets zeros.
void ReduceL2(Backward& b) {
  const Reduced reduced(b);
  b.Give(0, b.x() * b.Keep(reduced.y > 0, reduced.dy / reduced.y));
}

// Of equal elements, the first gets the gradient.
void ReduceMaxOrMin(Backward& b) {
  const Reduced reduced(b);
  if (reduced.axes.empty()) return b.Give(0, b.dy());
  const Term positions = b.PositionsIn(b.x());
  const ValueId ties = b("Where", {b("Equal", {b.x(), reduced.y}), positions, b.Int(kMaxElements)});
  const ValueId first = b("ReduceMin", {ties, b.List(reduced.axes)});
  b.Give(0, b.Keep(b("Equal", {positions, first}), reduced.dy));
}

// Before opset 13, a softmax goes over all the axes from its own on.
Term SumOverSoftmaxAxes(Backward& b, Term value) {
  const bool flattens = b.node().opset < 13;
  const auto axis = b.node().Get<int64_t>("axis", flattens ? 1 : -1);
  const Shape axes = flattens ? AxesFromTo(b.AxisOf(b.x(), axis), b.RankOf(b.x())) : Shape{axis};
  return b.Apply("ReduceSum", {value, b.List(axes)});
}

// A row whose scores are all minus infinity has NaN for its weights. Attention replaces those with
// zeros, by a Where, and the row's gradient must then be zero too.
void Softmax(Backward& b) {
  const auto replaces_some = [&](const Node& node) {
    return node.op == "Where" && node.input(2) == b.y().id;
  };
  Term weights = b.y();
  if (std::ranges::any_of(b.graph().nodes, replaces_some))
    weights = b.Apply("Where", {b("IsNaN", {weights}), b.Like(0, weights), weights});
  b.Give(0, weights * (b.dy() - SumOverSoftmaxAxes(b, b.dy() * weights)));
}

void LogSoftmax(Backward& b) {
  b.Give(0, b.dy() - b.Apply("Exp", {b.y()}) * SumOverSoftmaxAxes(b, b.dy()));
}

void CumSum(Backward& b) {
  Attributes attributes = b.node().attributes;
  attributes["reverse"] = int64_t{b.node().Get<int64_t>("reverse", 0) == 0};
  b.Give(0, b("CumSum", {b.dy(), b.x(1)}, std::move(attributes)));
}

constexpr GradientRule kReductionRules[] = {
    {"CumSum", CumSum},
    {"GlobalAveragePool ReduceMean", ReduceMean},
    {"GlobalMaxPool ReduceMax ReduceMin", ReduceMaxOrMin},
    {"LogSoftmax", LogSoftmax},
    {"ReduceL2", ReduceL2},
    {"ReduceSum", ReduceSum},
    {"Softmax", Softmax},
};

}  // namespace
}  // namespace ragtime::gradients

constexpr ragtime::GradientRules ragtime::kReductionGradients = gradients::kReductionRules;
