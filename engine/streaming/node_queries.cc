// The questions about a node that several rules ask.

#include <algorithm>
#include <numeric>

#include "engine/framework/axes.h"
#include "engine/streaming/rules.h"

namespace ragtime::streaming {

bool HasStepsOnlyInFirstInput(const StreamGraph& graph, const Node& node) {
  const auto is_fixed = [&](ValueId id) { return graph.timing(id).kind == Timing::kFixed; };
  return graph.timing(node.inputs[0]).kind == Timing::kSteps &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_fixed);
}

std::optional<Shape> ListOf(const StreamGraph& graph, const Node& node, const char* attribute,
                            int input) {
  if (node.input(input) == kNoValue) return node.Get(attribute, Shape());
  return graph.info(node.inputs[input]).StaticElements();
}

std::optional<size_t> PlaceOfTime(const StreamGraph& graph, const Node& node, int input,
                                  size_t count) {
  std::optional<Shape> axes = ListOf(graph, node, "axes", input);
  if (!axes) return std::nullopt;
  if (axes->empty()) {
    axes->resize(count);
    std::iota(axes->begin(), axes->end(), 0);
  }
  const Shape resolved = ResolveAxes(*axes, graph.info(node.inputs[0]).rank()).value_or(Shape());
  const auto* found = std::ranges::find(resolved, graph.timing(node.inputs[0]).axis);
  if (found == resolved.end()) return std::nullopt;
  return found - resolved.begin();
}

}  // namespace ragtime::streaming
