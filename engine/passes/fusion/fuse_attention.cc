// MatMul(Softmax(scale * MatMul(q, k) [+ mask]), v). The scale may sit on the product or on either
// operand, and PyTorch puts Where(IsNaN(p), 0, p) after the softmax. ONNX's Attention has
// Where(ReduceMax(mask) == -inf, 0, p) there.

#include <algorithm>
#include <limits>
#include <numeric>

#include "engine/framework/axes.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

constexpr std::string_view kFused = "ragtime.Attention";

// scale * Transpose(value, order)
struct Operand {
  ValueId value;
  Shape order;
  double scale = 1;
};

Shape SameOrder(int rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Operand MatchOperand(const Graph& graph, const Matcher& match, ValueId value, bool may_scale) {
  const int rank = graph.info(value).rank();
  Operand operand = {value, SameOrder(rank)};
  while (true) {
    if (may_scale) {
      const Matcher::Scaled scaled = match.Unscale(operand.value);
      operand.value = scaled.value;
      operand.scale *= scaled.scale;
    }
    const Node* transpose = match.Producer(operand.value, "Transpose");
    if (transpose == nullptr) return operand;
    operand.value = transpose->inputs[0];
    operand.order = Permuted(TransposeOrder(transpose->Get("perm", Shape()), rank), operand.order);
  }
}

// A Softmax, and the rule for which of its rows become zeros.
struct Weights {
  const Node* softmax = nullptr;
  bool zero_nans = false;
  ValueId zero_rows_masked_by = kNoValue;
};

// Matches ReduceMax(mask, [-1]) == -inf, and returns the mask.
ValueId MatchAllMasked(const Graph& graph, const Matcher& match, ValueId value) {
  const Node* equal = match.Producer(value, "Equal");
  const Node* highest = equal != nullptr ? match.Producer(equal->inputs[0], "ReduceMax") : nullptr;
  if (highest == nullptr || highest->input(1) == kNoValue) return kNoValue;
  const bool keeps_axis = highest->Get<int64_t>("keepdims", 1) != 0;
  const bool is_over_keys = graph.info(highest->inputs[1]).StaticElements() == Shape{-1};
  const bool is_masked = match.ScalarInput(*equal, 1) == -std::numeric_limits<double>::infinity();
  return keeps_axis && is_over_keys && is_masked ? highest->inputs[0] : kNoValue;
}

// Whether a condition is a constant that is false everywhere, and does not broadcast `shape` to a
// larger one.
bool NeverHolds(const ValueInfo& condition, DimSpan shape) {
  if (!condition.is_constant() || condition.shape.size() > shape.size()) return false;
  const auto fits = [](const Dim& own, const Dim& size) { return own == 1 || own == size; };
  const bool* flags = condition.tensor->data<bool>();
  return std::ranges::equal(condition.shape, shape.last(condition.shape.size()), fits) &&
         std::count(flags, flags + condition.tensor->size(), true) == 0;
}

Weights MatchWeights(const Graph& graph, const Matcher& match, ValueId value) {
  const Node* where = match.SoleProducer(value, "Where");
  if (where == nullptr) return {match.SoleProducer(value, "Softmax")};
  const ValueId condition = where->inputs[0];
  const ValueId weights = where->inputs[2];
  if (!match.Is(where->inputs[1], 0) || graph.info(weights).rank() != graph.info(value).rank())
    return {};

  const Node* test = match.Producer(condition, "IsNaN");
  if (test != nullptr && test->inputs[0] == weights)
    return {.softmax = match.Producer(weights, "Softmax"), .zero_nans = true};
  const Node* softmax = match.SoleProducer(weights, "Softmax");
  if (NeverHolds(graph.info(condition), graph.info(weights).shape)) return {softmax};
  const ValueId mask = MatchAllMasked(graph, match, condition);
  if (mask == kNoValue) return {};
  return {.softmax = softmax, .zero_rows_masked_by = mask};
}

struct Scores {
  const Node* product;
  double scale;
  ValueId mask;
};

std::optional<Scores> MatchScores(const Matcher& match, ValueId value) {
  const auto scaled_product = [&](ValueId scores, ValueId mask) -> std::optional<Scores> {
    const Matcher::Scaled scaled = match.Unscale(scores);
    const Node* product = match.SoleProducer(scaled.value, "MatMul");
    return product != nullptr ? std::optional(Scores{product, scaled.scale, mask}) : std::nullopt;
  };
  const Node* add = match.SoleProducer(value, "Add");
  if (add == nullptr) return scaled_product(value, kNoValue);
  const std::optional<Scores> first = scaled_product(add->inputs[0], add->inputs[1]);
  return first ? first : scaled_product(add->inputs[1], add->inputs[0]);
}

void FuseProducts(const Graph& graph, const Matcher& match, Node& node) {
  const Weights weights = MatchWeights(graph, match, node.inputs[0]);
  const Node* softmax = weights.softmax;
  const ValueInfo& result = graph.info(node.outputs[0]);
  if (softmax == nullptr || !result.has_rank || result.dtype != DType::kFloat32) return;
  const auto axis = softmax->Get<int64_t>("axis", softmax->opset < 13 ? 1 : -1);
  const std::optional<Scores> scores = MatchScores(match, softmax->inputs[0]);
  if (!scores || AxesFrom(axis, graph.info(softmax->inputs[0])) != 1) return;
  const bool zero_masked_rows = weights.zero_rows_masked_by != kNoValue;
  if (zero_masked_rows && weights.zero_rows_masked_by != scores->mask) return;

  const Operand q = MatchOperand(graph, match, scores->product->inputs[0], true);
  const Operand k = MatchOperand(graph, match, scores->product->inputs[1], true);
  const Operand v = MatchOperand(graph, match, node.inputs[1], false);
  if (q.order.size() < 2 || k.order.size() < 2 || v.order.size() < 2) return;
  std::vector<ValueId> inputs = {q.value, k.value, v.value};
  Shape mask_order;
  if (scores->mask != kNoValue) {
    inputs.push_back(scores->mask);
    mask_order = SameOrder(graph.info(scores->mask).rank());
  }
  Replace(node, std::string(kFused), inputs,
          {{"scale", static_cast<float>(scores->scale * q.scale * k.scale)},
           {"zero_nan_weights", int64_t{weights.zero_nans}},
           {"zero_masked_rows", int64_t{zero_masked_rows}},
           {"q_order", q.order},
           {"k_order", k.order},
           {"v_order", v.order},
           {"mask_order", mask_order},
           {"output_order", SameOrder(result.rank())}});
}

void AbsorbTranspose(const Matcher& match, Node& node) {
  const Node* attention = match.SoleProducer(node.inputs[0], kFused);
  if (attention == nullptr) return;
  Attributes attributes = attention->attributes;
  const Shape before = attention->Get("output_order", Shape());
  attributes["output_order"] =
      Permuted(before, TransposeOrder(node.Get("perm", Shape()), static_cast<int>(before.size())));
  Replace(node, attention->op, attention->inputs, attributes);
}

}  // namespace

void SumMasks(Graph& graph) {
  const Matcher match(graph);
  std::vector<std::pair<ptrdiff_t, Node>> sums;  // Each is inserted before the node at that index.
  for (const Node& node : graph.nodes) {
    const Node* outer = node.op == "Softmax" ? match.SoleProducer(node.inputs[0], "Add") : nullptr;
    for (int side = 0; outer != nullptr && side < 2; ++side) {
      const bool is_sum = match.SoleProducer(outer->inputs[side], "Add") != nullptr;
      const std::optional<Scores> scores =
          is_sum ? MatchScores(match, outer->inputs[side]) : std::nullopt;
      if (!scores) continue;
      const std::vector<ValueId>& inner = match.Producer(outer->inputs[side])->inputs;
      const ValueId both = graph.AddValue(outer->name + "/masks");
      const ptrdiff_t place = outer - graph.nodes.data();
      sums.emplace_back(
          place,
          Node{"Add", outer->opset, outer->name, {scores->mask, outer->inputs[1 - side]}, {both}});
      graph.nodes[place].inputs = {inner[inner[0] == scores->mask ? 1 : 0], both};
      break;
    }
  }
  std::ranges::sort(sums, std::greater(), &std::pair<ptrdiff_t, Node>::first);
  for (const auto& [place, sum] : sums) graph.nodes.insert(graph.nodes.begin() + place, sum);
}

void FuseAttention(Graph& graph) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    if (node.op == "MatMul") FuseProducts(graph, match, node);
    if (node.op == "Transpose") AbsorbTranspose(match, node);
  }
}

}  // namespace ragtime
