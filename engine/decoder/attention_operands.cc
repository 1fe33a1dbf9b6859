#include "engine/decoder/attention_operands.h"

#include <algorithm>

#include "engine/framework/axes.h"

namespace ragtime {
namespace {

bool IsAlongLastAxis(const Graph& graph, const Node& node) {
  return AxesFrom(node.Get<int64_t>("axis", 0), graph.info(node.outputs[0])) == 1;
}

}  // namespace

OperandFinder::OperandFinder(const Graph& graph)
    : graph_(graph), match_(graph), splits_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    if (node.op != "Split") continue;
    for (const ValueId output : node.outputs) splits_[output] = &node;
  }
}

std::optional<Dims> OperandFinder::ShapeOf(const Heads& heads) const {
  const ValueInfo& info = graph_.info(heads.value);
  if (info.dtype != DType::kFloat32 || info.rank() != 4 || heads.order.size() != 4)
    return std::nullopt;
  const Dims shape = Permuted(info.shape, heads.order);
  const auto is_fixed = [](const Dim& size) { return size.is_number() && size.number() > 0; };
  if (DefinitelyUnequal(shape[0], 1) || !is_fixed(shape[1]) || !is_fixed(shape[3]))
    return std::nullopt;
  return shape;
}

ValueId OperandFinder::WithoutRepeats(ValueId value) const {
  const std::optional<Dims> shape = ShapeOf({value});
  if (!shape) return value;
  const int64_t heads = (*shape)[1].number();
  if (const Node* gather = match_.Producer(value, "Gather")) {
    const std::optional<Dims> source = ShapeOf({gather->inputs[0]});
    const std::optional<Shape> indices = graph_.info(gather->inputs[1]).StaticElements();
    if (!source || !indices || gather->Get<int64_t>("axis", 0) != 1) return value;
    for (int64_t head = 0; head < heads; ++head) {
      if ((*indices)[head] != head * (*source)[1].number() / heads) return value;
    }
    return gather->inputs[0];
  }
  const Node* reshape = match_.Producer(value, "Reshape");
  const Node* expand = reshape != nullptr ? match_.Producer(reshape->inputs[0], "Expand") : nullptr;
  const Node* unsqueeze = expand != nullptr ? match_.Producer(expand->inputs[0]) : nullptr;
  if (unsqueeze == nullptr || !unsqueeze->IsOneOf("Reshape Unsqueeze")) return value;
  const std::optional<Dims> source = ShapeOf({unsqueeze->inputs[0]});
  if (!source) return value;
  const Dim &own = (*source)[1], &tokens = (*source)[2], &size = (*source)[3];
  const bool repeats =
      graph_.info(expand->inputs[0]).shape == Dims{1, own, 1, tokens, size} &&
      graph_.info(expand->outputs[0]).shape == Dims{1, own, heads / own, tokens, size} &&
      *shape == Dims{1, heads, tokens, size};
  return repeats ? unsqueeze->inputs[0] : value;
}

std::optional<OperandFinder::Columns> OperandFinder::MatchColumns(ValueId value) const {
  const Node* node = splits_[value] != nullptr ? splits_[value] : match_.Producer(value, "Slice");
  if (node == nullptr) return std::nullopt;
  const ValueInfo& source = graph_.info(node->inputs[0]);
  if (source.rank() == 0 || !source.shape.back().is_number()) return std::nullopt;
  const auto width_of = [&](ValueId id) {
    const Dims& shape = graph_.info(id).shape;
    return !shape.empty() && shape.back().is_number() ? shape.back().number() : -1;
  };
  int64_t begin = 0;
  if (node->op == "Split") {
    if (!IsAlongLastAxis(graph_, *node)) return std::nullopt;
    for (size_t i = 0; node->outputs[i] != value; ++i) begin += width_of(node->outputs[i]);
  } else {
    const auto number = [&](int input, std::optional<int64_t> fallback) -> std::optional<int64_t> {
      if (node->input(input) == kNoValue) return fallback;
      const std::optional<Shape> list = graph_.info(node->inputs[input]).StaticElements();
      return list && list->size() == 1 ? std::optional(list->front()) : std::nullopt;
    };
    const std::optional<int64_t> start = number(1, std::nullopt), axis = number(3, std::nullopt);
    if (!start || !axis || AxesFrom(*axis, source) != 1 || number(4, 1) != 1) return std::nullopt;
    begin = *start < 0 ? *start + source.shape.back().number() : *start;
  }
  if (begin < 0 || width_of(value) < 1) return std::nullopt;
  return Columns{node->inputs[0], begin, begin + width_of(value)};
}

ValueId OperandFinder::WholeOf(ValueId value, int half) const {
  const std::optional<Columns> columns = MatchColumns(value);
  if (!columns) return kNoValue;
  const int64_t width = columns->end - columns->begin;
  const bool is_half =
      graph_.info(columns->source).shape.back() == 2 * width && columns->begin == half * width;
  return is_half ? columns->source : kNoValue;
}

bool OperandFinder::IsTable(ValueId value, int64_t width) const {
  const Dims& shape = graph_.info(value).shape;
  return shape.size() >= 2 && shape.back() == width &&
         NumElements(DimSpan(shape).first(shape.size() - 2)) == 1;
}

// x * cosines + Concat(-second half, first half) * sines
std::optional<RotaryHeads> OperandFinder::MatchRotatedHalves(ValueId value, int64_t size) const {
  const Node* add = match_.Producer(value, "Add");
  const Node* straight = add != nullptr ? match_.Producer(add->inputs[0], "Mul") : nullptr;
  const Node* turned = add != nullptr ? match_.Producer(add->inputs[1], "Mul") : nullptr;
  const Node* halves = turned != nullptr ? match_.Producer(turned->inputs[0], "Concat") : nullptr;
  if (straight == nullptr || halves == nullptr || halves->inputs.size() != 2) return std::nullopt;
  const Node* negated = match_.Producer(halves->inputs[0], "Neg");
  const ValueId x = straight->inputs[0], cosines = straight->inputs[1], sines = turned->inputs[1];
  if (negated == nullptr || !IsAlongLastAxis(graph_, *halves) ||
      WholeOf(negated->inputs[0], 1) != x || WholeOf(halves->inputs[1], 0) != x ||
      !IsTable(cosines, size) || !IsTable(sines, size)) {
    return std::nullopt;
  }
  return RotaryHeads{{x}, cosines, sines};
}

// Concat(cosines * a - sines * b, sines * a + cosines * b), where a and b are the halves of x.
std::optional<RotaryHeads> OperandFinder::MatchComplexProduct(ValueId value, int64_t size) const {
  const Node* concat = match_.Producer(value, "Concat");
  if (concat == nullptr || concat->inputs.size() != 2 || !IsAlongLastAxis(graph_, *concat))
    return std::nullopt;
  std::vector<ValueId> factors;
  for (const Node* sum :
       {match_.Producer(concat->inputs[0], "Sub"), match_.Producer(concat->inputs[1], "Add")}) {
    for (const int side : {0, 1}) {
      const Node* product = sum != nullptr ? match_.Producer(sum->inputs[side], "Mul") : nullptr;
      if (product == nullptr) return std::nullopt;
      factors.insert(factors.end(), product->inputs.begin(), product->inputs.end());
    }
  }
  const ValueId cosines = factors[0], a = factors[1], sines = factors[2], b = factors[3];
  const ValueId x = WholeOf(a, 0);
  if (factors != std::vector{cosines, a, sines, b, sines, a, cosines, b} || x == kNoValue ||
      WholeOf(b, 1) != x || !IsTable(cosines, size / 2) || !IsTable(sines, size / 2)) {
    return std::nullopt;
  }
  return RotaryHeads{{x}, cosines, sines};
}

std::optional<RotaryHeads> OperandFinder::MatchRotary(const Heads& heads) const {
  const std::optional<Dims> shape = ShapeOf(heads);
  if (!shape || !std::ranges::is_sorted(heads.order)) return std::nullopt;
  std::optional<RotaryHeads> rotary = MatchRotatedHalves(heads.value, (*shape)[3].number());
  if (!rotary) rotary = MatchComplexProduct(heads.value, (*shape)[3].number());
  const std::optional<Dims> before = rotary ? ShapeOf(rotary->heads) : std::nullopt;
  return before && (*before)[1] == (*shape)[1] ? rotary : std::nullopt;
}

TokenRows OperandFinder::RowsOf(Heads heads, NodeWriter& write) const {
  const Dims shape = ShapeOf(heads).value_or(Dims(4));
  const int64_t width = shape[1].number() * shape[3].number();
  while (const Node* transpose = match_.Producer(heads.value, "Transpose"))
    heads = {transpose->inputs[0],
             Permuted(TransposeOrder(transpose->Get("perm", Shape()), 4), heads.order)};
  const Shape by_token = Permuted(heads.order, {0, 2, 1, 3});
  if (!std::ranges::is_sorted(by_token))
    return {write("Transpose", {heads.value}, {{"perm", by_token}}), 0, width};

  ValueId value = heads.value;
  while (const Node* reshape = match_.Producer(value, "Reshape")) value = reshape->inputs[0];
  const std::optional<Columns> columns = MatchColumns(value);
  if (!columns || columns->end - columns->begin != width) return {value, 0, width};
  return {columns->source, columns->begin, graph_.info(columns->source).shape.back().number()};
}

}  // namespace ragtime
