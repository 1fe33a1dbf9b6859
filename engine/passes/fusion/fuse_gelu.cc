// x / 2 * (1 + erf(x / sqrt(2))), or x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))),
// however the factors are ordered and grouped.

#include <cmath>
#include <numbers>

#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"
#include "engine/tensor/half.h"

namespace ragtime {
namespace {

// Whether a constant is about `expected`. An FP16 model has only the nearest FP16 value to the
// factor, or to its reciprocal.
bool IsConstant(double value, double expected) {
  const auto rounded = [](double x) {
    return HalfValue(DType::kFloat16, HalfBits(DType::kFloat16, x));
  };
  return IsAbout(value, expected) || IsAbout(value, rounded(expected)) ||
         IsAbout(1 / value, rounded(1 / expected));
}

bool IsProduct(const Matcher::Factors& factors, double scale, const std::vector<ValueId>& values) {
  return IsConstant(factors.scale, scale) && factors.values == values;
}

// Matches 1 + op(u), and returns the factors of u.
std::optional<Matcher::Factors> GateArgument(const Matcher& match, ValueId gate,
                                             std::string_view op) {
  const Node* add = match.Producer(gate, "Add");
  if (add == nullptr) return std::nullopt;
  for (const int side : {0, 1}) {
    const Node* function = match.Producer(add->inputs[side], op);
    if (function != nullptr && match.ScalarInput(*add, 1 - side) == 1) {
      return match.FactorsOf(function->inputs[0]);
    }
  }
  return std::nullopt;
}

bool IsErfGate(const Matcher& match, ValueId gate, ValueId x) {
  const std::optional<Matcher::Factors> u = GateArgument(match, gate, "Erf");
  return u && IsProduct(*u, 1 / std::numbers::sqrt2, {x});
}

bool IsTanhGate(const Matcher& match, ValueId gate, ValueId x) {
  const std::optional<Matcher::Factors> u = GateArgument(match, gate, "Tanh");
  if (!u || u->values.size() != 1 || !IsConstant(u->scale, std::sqrt(2 / std::numbers::pi))) {
    return false;
  }
  const Node* sum = match.Producer(u->values[0], "Add");
  if (sum == nullptr) return false;
  const int side = sum->inputs[0] == x ? 0 : 1;
  return sum->inputs[side] == x &&
         IsProduct(match.FactorsOf(sum->inputs[1 - side]), 0.044715, {x, x, x});
}

}  // namespace

void FuseGelu(Graph& graph) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    if (node.op != "Mul" && node.op != "Div") continue;
    const Matcher::Factors factors = match.FactorsOf(node);
    if (factors.values.size() != 2 || !IsAbout(factors.scale, 0.5)) continue;
    for (const int side : {0, 1}) {
      const ValueId x = factors.values[side];
      const ValueId gate = factors.values[1 - side];
      if (IsErfGate(match, gate, x)) Replace(node, "Gelu", {x});
      if (IsTanhGate(match, gate, x)) {
        Replace(node, "Gelu", {x}, {{"approximate", std::string("tanh")}});
      }
    }
  }
}

}  // namespace ragtime
