// d = x - mean(x);  d / sqrt(mean(d * d) + epsilon) [* scale [+ bias]]

#include <algorithm>

#include "engine/framework/axes.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

struct Mean {
  ValueId of;
  int64_t axes;  // The mean is over this many trailing axes.
};

std::optional<Mean> MatchMean(const Graph& graph, const Matcher& match, ValueId value) {
  const Node* node = match.Producer(value, "ReduceMean");
  if (node == nullptr || node->Get<int64_t>("keepdims", 1) == 0) return std::nullopt;
  const Shape given = node->input(1) == kNoValue
                          ? node->Get("axes", Shape())
                          : graph.info(node->inputs[1]).StaticElements().value_or(Shape());
  const int rank = graph.info(node->inputs[0]).rank();
  const absl::StatusOr<Shape> axes = ResolveAxes(given, rank);
  if (!axes.ok() || axes->empty() || std::ranges::min(*axes) != rank - std::ssize(*axes)) {
    return std::nullopt;
  }
  return Mean{node->inputs[0], std::ssize(*axes)};
}

void FuseNormalization(Graph& graph, const Matcher& match, Node& div) {
  const Node* sub = match.Producer(div.inputs[0], "Sub");
  const Node* sqrt = match.Producer(div.inputs[1], "Sqrt");
  const Node* add = sqrt != nullptr ? match.Producer(sqrt->inputs[0], "Add") : nullptr;
  if (sub == nullptr || add == nullptr) return;
  const int side = match.ScalarInput(*add, 1) ? 1 : 0;
  const std::optional<double> epsilon = match.ScalarInput(*add, side);
  const std::optional<Mean> mean = MatchMean(graph, match, sub->inputs[1]);
  const std::optional<Mean> variance = MatchMean(graph, match, add->inputs[1 - side]);
  if (!epsilon || !mean || !variance || mean->of != sub->inputs[0] ||
      mean->axes != variance->axes) {
    return;
  }
  const Matcher::Factors square = match.FactorsOf(variance->of);
  if (square.scale != 1 || square.values != std::vector(2, div.inputs[0])) return;
  Replace(div, "LayerNormalization",
          {mean->of, graph.AddConstant(div.name + "/scale", Tensor::Of<float>({}, {1}))},
          {{"axis", -mean->axes}, {"epsilon", static_cast<float>(*epsilon)}});
}

// Whether `info` is a constant that certainly does not broadcast `x` to a larger shape.
bool FitsInto(const ValueInfo& info, const ValueInfo& x) {
  const absl::StatusOr<Dims> both = Broadcast(x.shape, info.shape);
  return info.is_constant() && x.has_rank && both.ok() && *both == x.shape;
}

void AbsorbScaleOrBias(const Graph& graph, const Matcher& match, Node& node) {
  for (const int side : {0, 1}) {
    const Node* norm = match.SoleProducer(node.inputs[side], "LayerNormalization");
    const ValueId other = node.inputs[1 - side];
    if (norm == nullptr || norm->outputs.size() > 1 || norm->input(2) != kNoValue ||
        !FitsInto(graph.info(other), graph.info(norm->inputs[0]))) {
      continue;
    }
    if (node.op == "Add") {
      Replace(node, norm->op, {norm->inputs[0], norm->inputs[1], other}, norm->attributes);
      return;
    }
    if (match.Is(norm->inputs[1], 1)) {
      Replace(node, norm->op, {norm->inputs[0], other}, norm->attributes);
      return;
    }
  }
}

}  // namespace

void FuseLayerNorm(Graph& graph) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    if (node.op == "Div") FuseNormalization(graph, match, node);
    if (node.op == "Mul" || node.op == "Add") AbsorbScaleOrBias(graph, match, node);
  }
}

}  // namespace ragtime
