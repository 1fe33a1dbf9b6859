#include "engine/gradients/backward.h"

#include "engine/gradients/nodes.h"

namespace ragtime {

Backward::Backward(Graph& graph, const Node& forward, kernels::Isa isa, Emit emit,
                   const SizeSources& sizes, std::vector<ValueId> of_outputs,
                   std::vector<bool> varies)
    : Expansion(graph, forward, isa, emit),
      graph_(graph),
      sizes_(sizes),
      of_outputs_(std::move(of_outputs)),
      varies_(std::move(varies)),
      of_inputs_(forward.inputs.size(), kNoValue) {}

Term Backward::SizeOf(ValueId value, int axis) {
  axis = AxisOf(value, axis);
  if (!status().ok()) return {this, kNoValue};
  const Dim size = info(value).shape[axis];
  if (size.is_number()) return {this, List({size.number()})};
  const SizeSources::Axis source = sizes_.Find(graph_, {value, axis});
  return {this, Size(source.value, source.axis)};
}

Term Backward::ShapeOf(ValueId value) {
  const ValueInfo known = info(value);
  if (!known.has_rank) return Apply("Shape", {value});
  if (const std::optional<Shape> shape = known.StaticShape()) return {this, List(*shape)};
  std::vector<ValueId> sizes(known.rank());
  for (int axis = 0; axis < known.rank(); ++axis) sizes[axis] = SizeOf(value, axis);
  return {this, Concat(std::move(sizes))};
}

Term Backward::ZerosLike(ValueId value) {
  const bool is_double = info(value).dtype == DType::kFloat64;
  return Apply("Expand", {is_double ? Like(0, value) : Scalar(0), ShapeOf(value)});
}

// A ReduceSum is used where the shapes at load show its axes, since passes can move that to NHWC.
Term Backward::SumTo(ValueId gradient, ValueId part, ValueId whole) {
  const ValueInfo to = info(part), from = info(whole);
  const int added = from.rank() - to.rank();
  bool is_known = to.has_rank && from.has_rank;
  Shape axes;
  for (int axis = 0; is_known && axis < from.rank(); ++axis) {
    const Dim size = axis < added ? 1 : to.shape[axis - added];
    if (size == from.shape[axis]) continue;
    is_known = size == 1;
    axes.push_back(axis);
  }
  if (!is_known) return Apply(ops::kSumTo, {gradient, ShapeOf(part)});
  if (!axes.empty()) gradient = Apply("ReduceSum", {gradient, List(axes)});
  return added > 0 ? ReshapeLike(gradient, part) : Term{this, gradient};
}

Term Backward::PositionsIn(ValueId value) {
  const Term shape = ShapeOf(value);
  return ReshapeTo(Iota(Apply("ReduceProd", {shape})), shape);
}

std::optional<Shape> Backward::StaticList(const char* attribute, size_t input) const {
  if (has_input(input)) return info(this->input(input)).StaticElements();
  return node().Get(attribute, Shape());
}

std::vector<ValueId> Backward::ExtendForward(std::string op, size_t count) {
  Node extended = node();
  extended.op = std::move(op);
  while (extended.outputs.size() < count)
    extended.outputs.push_back(graph_.AddValue(node().name + "/trace"));
  std::vector<ValueId> outputs = extended.outputs;
  Fail(update_(std::move(extended)));
  return outputs;
}

}  // namespace ragtime
