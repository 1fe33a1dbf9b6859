// Expands the operators on sequences of tensors, and those on optionals.

#include <numeric>

#include "engine/lowering/containers/containers.h"

namespace ragtime {
namespace {

constexpr int64_t kLongestList = 1024;

const Containers::List* ListOf(Expansion& e, ValueId sequence) {
  const auto found = e.containers().lists.find(sequence);
  return found != e.containers().lists.end() ? &found->second : nullptr;
}

const Containers::Parts* PartsOf(Expansion& e, ValueId sequence) {
  const auto found = e.containers().parts.find(sequence);
  return found != e.containers().parts.end() ? &found->second : nullptr;
}

void OutputList(Expansion& e, Containers::List list, size_t output = 0) {
  for (const ValueId element : list.elements) {
    if (e.info(element).dtype != list.dtype)
      return e.Fail(Invalid("the elements of a sequence must be tensors of one type"));
  }
  e.containers().lists[e.node().outputs[output]] = std::move(list);
}

ValueId Required(Expansion& e, ValueId value, ValueId condition, const char* failure) {
  return e("ragtime.Require", {value, condition}, {{"failure", std::string(failure)}});
}

ValueId CountOf(Expansion& e, ValueId sequence) {
  if (const Containers::List* list = ListOf(e, sequence))
    return e.List({std::ssize(list->elements)});
  const Containers::Parts* parts = PartsOf(e, sequence);
  if (parts == nullptr) return e.Size(sequence, 0);
  const ValueId rounded_up =
      e("Add", {e.Size(parts->whole, parts->axis), e("Sub", {parts->size, e.Int(1)})});
  return e("Div", {rounded_up, parts->size});
}

// The position of an operator that reads input 0 at input `input`. It may be up to `past` - 1
// beyond the last element, and without that input it is exactly so far.
struct Position {
  // Returns it if the sequence is a list, and it is known at load.
  std::optional<int64_t> Known(Expansion& e) const {
    const Containers::List* list = ListOf(e, e.input(0));
    if (list == nullptr) return std::nullopt;
    const int64_t count = std::ssize(list->elements);
    const Shape given = e.has_input(input)
                            ? e.info(e.input(input)).StaticElements().value_or(Shape())
                            : Shape{count + past - 1};
    if (given.size() != 1) return std::nullopt;
    if (given[0] >= -count && given[0] < count + past)
      return given[0] < 0 ? given[0] + count : given[0];
    e.Fail(Invalid("a sequence of {} has no position {}", count, given[0]));
    return std::nullopt;
  }

  // Returns it as a list of one.
  ValueId Computed(Expansion& e) const {
    const ValueId count = CountOf(e, e.input(0));
    ValueId place = e("Add", {count, e.Int(past - 1)});
    if (e.has_input(input)) {
      const ValueId given = e.Reshape(e.Cast(e.input(input), DType::kInt64), {1});
      place = e("Where", {e("Less", {given, e.Int(0)}), e("Add", {given, count}), given});
    }
    const ValueId exists = e("And", {e("GreaterOrEqual", {place, e.Int(0)}),
                                     e("Less", {place, e("Add", {count, e.Int(past)})})});
    return Required(e, place, exists, "the position lies outside the sequence");
  }

  size_t input;
  int64_t past;
};

ValueId SliceBetween(Expansion& e, ValueId x, ValueId begin, ValueId end, int64_t axis = 0) {
  return e("Slice", {x, begin, end, e.List({axis})});
}

ValueId ReshapeTo(Expansion& e, ValueId x, std::vector<ValueId> sizes) {
  return e("Reshape", {x, e.Concat(std::move(sizes))}, {{"allowzero", int64_t{1}}});
}

ValueId SizesBetween(Expansion& e, ValueId x, int64_t start, int64_t end = kMaxRank) {
  return e("Shape", {x}, {{"start", start}, {"end", end}});
}

ValueId MoveAxis(Expansion& e, ValueId x, int from, int to) {
  if (from == to || !e.status().ok()) return x;
  Shape order(e.RankOf(x));
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return e.Transpose(x, order);
}

void MoveGivenAxis(Expansion& e) {
  const auto axis = [&](const char* name) {
    return e.AxisOf(e.input(0), e.reader().Require<int64_t>(name));
  };
  const int from = axis("from"), to = axis("to");
  e.Output(MoveAxis(e, e.input(0), from, to));
}

void SequenceEmpty(Expansion& e) {
  const std::optional<DType> dtype = DTypeNumbered(e.reader().Int("dtype", 1), kCopyable);
  if (!dtype) return e.Fail(Unsupported("its dtype is not supported"));
  OutputList(e, {*dtype});
}

void SequenceConstruct(Expansion& e) { OutputList(e, {e.info(e.input(0)).dtype, e.node().inputs}); }

void SequenceLength(Expansion& e) { e.Output(e.Reshape(CountOf(e, e.input(0)), {})); }

void SequenceAt(Expansion& e) {
  const Position position = {.input = 1, .past = 0};
  if (const std::optional<int64_t> known = position.Known(e))
    return e.Output(ListOf(e, e.input(0))->elements[*known]);
  const Containers::Parts* parts = PartsOf(e, e.input(0));
  if (parts == nullptr)
    return e.Output(e("Gather", {AsStack(e, e.input(0)), e.Reshape(e.input(1), {})}));
  const ValueId begin = e("Mul", {position.Computed(e), parts->size});
  e.Output(SliceBetween(e, parts->whole, begin, e("Add", {begin, parts->size}), parts->axis));
}

void SequenceInsert(Expansion& e) {
  const Position position = {.input = 2, .past = 1};
  const ValueId element = e.input(1);
  if (const std::optional<int64_t> known = position.Known(e)) {
    Containers::List list = *ListOf(e, e.input(0));
    if (list.elements.empty()) list.dtype = e.info(element).dtype;
    list.elements.insert(list.elements.begin() + *known, element);
    if (std::ssize(list.elements) > ValueInfo::kMaxList)
      return e.Fail(Unsupported("a sequence may have up to {} elements", ValueInfo::kMaxList));
    return OutputList(e, std::move(list));
  }
  // An empty stack has no shape of its own yet.
  ValueId stack = AsStack(e, e.input(0));
  const ValueId count = e.Size(stack, 0), shape = e.Concat({count, e("Shape", {element})});
  const ValueId fits =
      e("Or", {e("Equal", {count, e.Int(0)}), e("Equal", {shape, e("Shape", {stack})})});
  stack = Required(
      e, stack, fits,
      "the elements of a sequence must have one shape, unless its length is known at load");
  stack = ReshapeTo(e, stack, {shape});
  const ValueId one = e.Unsqueeze(element, {0});
  if (!e.has_input(position.input)) return e.Output(e.Concat({stack, one}));
  const ValueId place = position.Computed(e);
  e.Output(e.Concat(
      {SliceBetween(e, stack, e.List({0}), place), one, SliceBetween(e, stack, place, count)}));
}

void SequenceErase(Expansion& e) {
  const Position position = {.input = 1, .past = 0};
  if (const std::optional<int64_t> known = position.Known(e)) {
    Containers::List list = *ListOf(e, e.input(0));
    list.elements.erase(list.elements.begin() + *known);
    return OutputList(e, std::move(list));
  }
  const ValueId stack = AsStack(e, e.input(0)), place = position.Computed(e);
  e.Output(e.Concat({SliceBetween(e, stack, e.List({0}), place),
                     SliceBetween(e, stack, e("Add", {place, e.Int(1)}), e.Size(stack, 0))}));
}

// Returns the sizes of SplitToSequence's parts as a list, if their number is known at load.
ValueId KnownPartSizes(Expansion& e, int axis) {
  const ValueInfo split = e.info(e.has_input(1) ? e.input(1) : e.Int(1));
  if (split.rank() > 0) return e.input(1);
  const Dim length = e.info(e.input(0)).shape[axis];
  const Shape size = split.StaticElements().value_or(Shape());
  if (size.empty()) return kNoValue;
  if (size[0] < 1) e.Fail(Invalid("split must be positive"));
  if (size[0] < 1 || !length.is_number() || length.number() / size[0] >= kLongestList)
    return kNoValue;
  Shape sizes(length.number() / size[0], size[0]);
  if (length.number() % size[0] > 0) sizes.push_back(length.number() % size[0]);
  return e.List(sizes);
}

// ONNX says that keepdims counts only without `split`. But PyTorch writes unbind with a split of 1
// and a keepdims of 0, and ONNX Runtime drops the axis for any scalar split.
bool DropsAxis(Expansion& e) {
  if (e.reader().Flag("keepdims", true)) return false;
  if (!e.has_input(1)) return true;
  const ValueInfo split = e.info(e.input(1));
  if (split.rank() > 0) return false;
  const std::optional<Shape> size = split.StaticElements();
  if (!size) e.Fail(Unsupported("with a keepdims of 0, a scalar split must be known at load"));
  return size == Shape{1};
}

void SplitToSequence(Expansion& e) {
  const ValueId x = e.input(0);
  const int axis = e.AxisOf(x, e.reader().Int("axis", 0));
  const bool keeps_axis = !DropsAxis(e);
  if (!e.status().ok()) return;
  if (const ValueId sizes = KnownPartSizes(e, axis); sizes != kNoValue) {
    const Dim count = NumElements(e.info(sizes).shape);
    if (!count.is_number() || count.number() > kLongestList)
      return e.Fail(
          Unsupported("a list of sizes must have a fixed length of up to {}", kLongestList));
    Containers::List list = {e.info(x).dtype};
    if (count != 0)
      list.elements =
          e.Add({.op = "Split", .inputs = {x, sizes}, .attributes = {{"axis", int64_t{axis}}}},
                count.number());
    for (ValueId& part : list.elements)
      part = keeps_axis ? part : e("Squeeze", {part, e.List({axis})});
    return OutputList(e, std::move(list));
  }
  if (!e.has_input(1) || !keeps_axis)
    return e.Output(e.Unsqueeze(MoveAxis(e, x, axis, 0), keeps_axis ? Shape{axis + 1} : Shape()));
  ValueId size = e.Reshape(e.Cast(e.input(1), DType::kInt64), {});
  size = Required(e, size, e("Greater", {size, e.Int(0)}), "split must be positive");
  const ValueId result = e.node().outputs[0];
  e.containers().parts[result] = {x, axis, size};
  const ValueId cut = ReshapeTo(e, x,
                                {SizesBetween(e, x, 0, axis), CountOf(e, result),
                                 e.Reshape(size, {1}), SizesBetween(e, x, axis + 1)});
  e.Output(MoveAxis(e, cut, axis, 0));
}

void ConcatFromSequence(Expansion& e) {
  const auto given = e.reader().Require<int64_t>("axis");
  const bool stacks = e.reader().Flag("new_axis");
  if (const Containers::List* list = ListOf(e, e.input(0))) {
    if (list->elements.empty()) return e.Output(e.Constant(e.Zeros(list->dtype, {0})));
    std::vector<ValueId> parts = list->elements;
    for (ValueId& part : parts) part = e.Unsqueeze(part, stacks ? Shape{given} : Shape());
    return e.Output(e.Concat(parts, given));
  }
  const ValueId stack = e.input(0);
  if (stacks) return e.Output(given == 0 ? stack : MoveAxis(e, stack, 0, e.AxisOf(stack, given)));
  const int64_t rank = given == 0 ? 1 : e.RankOf(stack) - 1;
  if (given < -rank || given >= rank) return e.Fail(Invalid("its elements have no axis {}", given));
  const auto axis = static_cast<int>(given < 0 ? given + rank : given);
  if (const Containers::Parts* parts = PartsOf(e, stack); parts != nullptr && parts->axis == axis)
    return e.Output(parts->whole);
  const ValueId length = e("Mul", {e.Size(stack, 0), e.Size(stack, axis + 1)});
  e.Output(
      ReshapeTo(e, MoveAxis(e, stack, 0, axis),
                {SizesBetween(e, stack, 1, axis + 1), length, SizesBetween(e, stack, axis + 2)}));
}

void SequenceMap(Expansion& e) {
  const auto body = e.reader().Require<std::shared_ptr<const Graph>>("body");
  const Containers::List* first = ListOf(e, e.input(0));
  if (body == nullptr) return;
  if (first == nullptr)
    return e.Fail(Unsupported("the length of its sequence must be known at load"));
  if (body->outputs.size() < e.node().outputs.size())
    return e.Fail(Invalid("its body has too few outputs"));
  const size_t count = first->elements.size();
  std::vector<Containers::List> results(e.node().outputs.size(), {first->dtype});
  for (size_t i = 0; i < count && e.status().ok(); ++i) {
    std::vector<ValueId> inputs = e.node().inputs;
    for (int64_t j = 0; j < std::ssize(inputs) - body->captures; ++j) {
      const Containers::List* list = ListOf(e, inputs[j]);
      if (list == nullptr) continue;
      if (list->elements.size() != count) return e.Fail(Invalid("its sequences differ in length"));
      inputs[j] = list->elements[i];
    }
    const std::vector<ValueId> outputs = e.Inline(*body, inputs);
    for (size_t j = 0; j < results.size(); ++j) {
      results[j].dtype = e.info(outputs[j]).dtype;
      results[j].elements.push_back(outputs[j]);
    }
  }
  for (size_t j = 0; j < results.size(); ++j) OutputList(e, std::move(results[j]), j);
}

ValueId FlagOf(Expansion& e, ValueId optional) {
  const auto found = e.containers().flags.find(optional);
  if (found != e.containers().flags.end()) return found->second;
  return e.Constant(Tensor::Of<bool>({}, {optional != kNoValue}));
}

// The importer has made a stand-in of the attribute "type". Only a subgraph that captures an
// optional has a second input, which is its flag.
void Optional(Expansion& e) {
  const std::optional<Tensor> stand_in = e.reader().Find<Tensor>("type");
  if (!e.has_input(0) && !stand_in) return e.Fail(Invalid("it needs an input or a type"));
  if (const Containers::List* list = ListOf(e, e.input(0))) return OutputList(e, *list);
  if (!e.has_input(0) || e.has_input(1))
    e.containers().flags[e.node().outputs[0]] = e.has_input(1) ? e.input(1) : FlagOf(e, kNoValue);
  e.Output(e.has_input(0) ? e.input(0) : e.Constant(*stand_in));
}

void OptionalHasElement(Expansion& e) { e.Output(FlagOf(e, e.input(0))); }

void OptionalGetElement(Expansion& e) {
  const ValueId optional = e.input(0);
  if (const Containers::List* list = ListOf(e, optional)) return OutputList(e, *list);
  const bool may_be_empty = e.containers().flags.contains(optional);
  e.Output(may_be_empty ? Required(e, optional, FlagOf(e, optional), "the optional is empty")
                        : optional);
}

constexpr Lowering kContainerTable[] = {
    {"ConcatFromSequence", ConcatFromSequence, 1},
    {"Optional", Optional, 0, 2},
    {"OptionalGetElement", OptionalGetElement, 1},
    {"OptionalHasElement", OptionalHasElement, 0, 1},
    {"SequenceAt", SequenceAt, 2},
    {"SequenceConstruct", SequenceConstruct, 1, ValueInfo::kMaxList},
    {"SequenceEmpty", SequenceEmpty, 0},
    {"SequenceErase", SequenceErase, 1, 2},
    {"SequenceInsert", SequenceInsert, 2, 3},
    {"SequenceLength", SequenceLength, 1},
    {"SequenceMap", SequenceMap, 1, ValueInfo::kMaxList, ValueInfo::kMaxList},
    {"SplitToSequence", SplitToSequence, 1, 2},
    {kMoveAxis, MoveGivenAxis, 1},
};

}  // namespace

constexpr Lowerings kContainerLowerings = kContainerTable;

void Containers::Alias(ValueId from, ValueId to) {
  if (lists.contains(from)) lists[to] = lists[from];
  if (parts.contains(from)) parts[to] = parts[from];
  if (flags.contains(from)) flags[to] = flags[from];
}

void Containers::FindJoinAxes(absl::Span<const Node> nodes,
                              absl::Span<const Graph::Output> outputs) {
  std::map<ValueId, int64_t> found;
  const auto axis_of = [](const Node& node) -> std::optional<int64_t> {
    if (node.op != "ConcatFromSequence" || node.Get<int64_t>("new_axis", 0) != 0)
      return std::nullopt;
    return node.Get<int64_t>("axis", 0);
  };
  for (const Node& node : nodes) {
    if (const std::optional<int64_t> axis = axis_of(node)) found[node.input(0)] = *axis;
  }
  for (const Node& node : nodes) {
    for (const ValueId input : node.inputs) {
      if (found.contains(input) && found[input] != axis_of(node)) found.erase(input);
    }
  }
  for (const Graph::Output& output : outputs) found.erase(output.value);
  for (const Node& node : nodes) {
    for (const ValueId output : node.outputs) {
      if (found.contains(output)) join_axes.insert(found.extract(output));
    }
  }
}

bool TakesContainers(const Node& node) {
  return std::ranges::count(kContainerTable, node.op, &Lowering::op) > 0;
}

ValueId AsStack(Expansion& e, ValueId sequence) {
  if (ListOf(e, sequence) == nullptr) return sequence;
  return e("ConcatFromSequence", {sequence}, {{"axis", int64_t{0}}, {"new_axis", int64_t{1}}});
}

}  // namespace ragtime
