#include "engine/streaming/stream_graph.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {

Timing StreamGraph::timing(ValueId id) const {
  return id != kNoValue && id < std::ssize(timings_) ? timings_[id] : Timing();
}

void StreamGraph::SetTiming(ValueId id, const Timing& timing) {
  timings_.resize(graph_.values.size());
  timings_[id] = timing;
}

ValueId StreamGraph::Add(std::string op, std::vector<ValueId> inputs, Attributes attributes,
                         ValueId output) {
  constexpr int64_t kOpset = 21;
  if (output == kNoValue) output = graph_.AddValue(name_ + "/" + op);
  Keep({std::move(op), kOpset, name_, std::move(inputs), {output}, std::move(attributes)});
  return output;
}

ValueId StreamGraph::ValueLike(ValueId id) {
  const ValueId added = graph_.AddValue(graph_.values[id].name + "/streamed");
  graph_.values[added].info = graph_.info(id);
  return added;
}

ValueId StreamGraph::List(const Shape& values) {
  return Constant(Tensor::Of<int64_t>({std::ssize(values)}, values));
}

ValueId StreamGraph::Slice(ValueId value, int axis, int64_t begin, int64_t end, ValueId output) {
  return Add("Slice", {value, List({begin}), List({end}), List({axis})}, {}, output);
}

ValueId StreamGraph::AddInput(HiddenInput hidden) {
  const ValueId id = graph_.AddValue(hidden.spec.name);
  ValueInfo& info = graph_.values[id].info = {.dtype = hidden.spec.dtype};
  for (const int64_t size : hidden.spec.shape) {
    info.shape.push_back(size == TensorSpec::kDynamic ? Dim::Unknown() : size);
  }
  graph_.inputs.push_back({id});
  hidden_.push_back(std::move(hidden));
  return id;
}

ValueId StreamGraph::Flag(HiddenInput::Kind kind, const char* name) {
  const auto found = std::ranges::find(hidden_, kind, &HiddenInput::kind);
  if (found != hidden_.end()) return (graph_.inputs.end() - (hidden_.end() - found))->value;
  return AddInput({.kind = kind,
                   .spec = {.name = name, .dtype = DType::kBool},
                   .value = Tensor::Of<bool>({}, {true}),
                   .if_false = Tensor::Of<bool>({}, {false})});
}

ValueId StreamGraph::AddState(Tensor initial, std::optional<int> growing_axis) {
  TensorSpec spec = {.name = fmt::format("{}/state{}", name_, hidden_.size()),
                     .dtype = initial.dtype(),
                     .shape = initial.shape()};
  if (growing_axis) spec.shape[*growing_axis] = TensorSpec::kDynamic;
  return AddInput({HiddenInput::kState, std::move(spec), std::move(initial)});
}

absl::StatusOr<Tensor> StreamGraph::Zeros(DType dtype, Shape shape) const {
  return ragtime::Zeros(dtype, std::move(shape), target_.weight_budget);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the check misses the structured binding.
absl::StatusOr<StreamGraph::Windowed> StreamGraph::AddWindow(std::vector<WindowStream> streams) {
  Node node = {.op = ops::kWindow, .name = name_, .inputs = {IsLast()}};
  RAGTIME_ASSIGN_OR_RETURN(Tensor none_seen, Zeros(DType::kInt64, {std::ssize(streams)}));
  const ValueId seen = graph_.AddValue(name_ + "/seen");
  node.inputs.push_back(AddState(std::move(none_seen)));
  node.outputs.push_back(seen);
  SetNext(seen);

  Shape all_windows;
  int64_t owed = 0;
  for (auto& [value, windows, fill] : streams) {
    const ValueInfo steps = info(*value);
    const Timing given = timing(*value);
    // Steps that the end drops need not be held back if others are sure to follow them. So a
    // convolution that is padded at both ends, and then cut to be causal, causes no delay.
    const int64_t still_to_come = given.clock->owed + windows.pad_end;
    windows.axis = given.axis;
    windows.reserve = std::max<int64_t>(-still_to_come, 0);
    owed = std::max(owed, still_to_come / windows.stride);
    for (const int64_t field : windows.ToList()) all_windows.push_back(field);

    RAGTIME_ASSIGN_OR_RETURN(Tensor none_held, Zeros(steps.dtype, ShapeWithLength(steps, 0)));
    RAGTIME_ASSIGN_OR_RETURN(Tensor zero, Zeros(steps.dtype, {}));
    node.inputs.insert(node.inputs.end(), {*value, AddState(std::move(none_held), given.axis),
                                           fill != kNoValue ? fill : Constant(std::move(zero))});
    const ValueId held = graph_.AddValue(name_ + "/held");
    SetNext(held);
    *value = ValueLike(*value);
    node.outputs.insert(node.outputs.end(), {*value, held});
  }
  node.attributes["windows"] = all_windows;
  Keep(std::move(node));
  return Windowed{NewClock(std::min(owed, kMaxElements)), seen};
}

std::optional<int> OnlyDynamicAxis(const ValueInfo& info) {
  const auto is_dynamic = std::not_fn(&Dim::is_number);
  if (!info.has_rank || std::ranges::count_if(info.shape, is_dynamic) != 1) return std::nullopt;
  return static_cast<int>(std::ranges::find_if(info.shape, is_dynamic) - info.shape.begin());
}

Shape ShapeWithLength(const ValueInfo& info, int64_t length) {
  Shape shape;
  for (const Dim& size : info.shape) shape.push_back(size.is_number() ? size.number() : length);
  return shape;
}

}  // namespace ragtime
