#include "engine/decoder/rewrites.h"
#include "engine/framework/axes.h"
#include "engine/framework/decoding.h"
#include "engine/passes/matcher.h"

namespace ragtime {
namespace {

// Returns the root that `node` divides its first input by, or multiplies it by the inverse of.
const Node* RootOf(const Matcher& match, const Node& node) {
  if (node.op == "Div") return match.Producer(node.inputs[1], "Sqrt");
  const Node* inverse = node.op == "Mul" ? match.Producer(node.inputs[1]) : nullptr;
  if (inverse == nullptr) return nullptr;
  if (inverse->op == "Reciprocal") return match.Producer(inverse->inputs[0], "Sqrt");
  const bool inverts = inverse->op == "Div" && match.ScalarInput(*inverse, 0) == 1;
  return inverts ? match.Producer(inverse->inputs[1], "Sqrt") : nullptr;
}

// Matches x / sqrt(mean(x * x) + epsilon) along the last axis, and returns epsilon.
std::optional<double> MatchRms(const Graph& graph, const Matcher& match, const Node& node) {
  const Node* root = RootOf(match, node);
  const Node* add = root != nullptr ? match.Producer(root->inputs[0], "Add") : nullptr;
  const Node* mean = add != nullptr ? match.Producer(add->inputs[0], "ReduceMean") : nullptr;
  if (mean == nullptr || mean->Get<int64_t>("keepdims", 1) == 0) return std::nullopt;
  const ValueId x = node.inputs[0];
  const Shape axes = mean->input(1) == kNoValue
                         ? mean->Get("axes", Shape())
                         : graph.info(mean->inputs[1]).StaticElements().value_or(Shape());
  const Matcher::Factors square = match.FactorsOf(mean->inputs[0]);
  const bool is_power = axes.size() == 1 && AxesFrom(axes[0], graph.info(x)) == 1 &&
                        square.scale == 1 && square.values == std::vector(2, x);
  return is_power ? match.ScalarInput(*add, 1) : std::nullopt;
}

}  // namespace

void FuseRmsNorm(Graph& graph) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    for (int side = 0; side < 2 && node.op == "Mul"; ++side) {
      const Node* normed = match.Producer(node.inputs[side]);
      const std::optional<double> epsilon =
          normed != nullptr ? MatchRms(graph, match, *normed) : std::nullopt;
      const ValueId scale = node.inputs[1 - side];
      if (epsilon && IsPerColumn(graph.info(scale), graph.info(normed->inputs[0])))
        Replace(node, ops::kRmsNorm, {normed->inputs[0], scale},
                {{"epsilon", static_cast<float>(*epsilon)}});
    }
  }
}

}  // namespace ragtime
