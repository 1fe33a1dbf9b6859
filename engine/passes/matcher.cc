#include "engine/passes/matcher.h"

#include <cmath>

#include "engine/framework/axes.h"
#include "engine/operators/shape/transposing.h"

namespace ragtime {
namespace {

constexpr size_t kMostFactors = 8;

bool IsFloatScalar(const ValueInfo& info) {
  return info.is_constant() && info.dtype == DType::kFloat32 && info.tensor->size() == 1;
}

}  // namespace

Matcher::Matcher(const Graph& graph)
    : graph_(graph), producers_(graph.values.size()), readers_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    producers_[node.outputs[0]] = &node;
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) ++readers_[input];
    }
  }
  for (const Graph::Output& output : graph.outputs) ++readers_[output.value];
}

const Node* Matcher::Producer(ValueId value) const {
  return value >= 0 && value < std::ssize(producers_) ? producers_[value] : nullptr;
}

const Node* Matcher::Producer(ValueId value, std::string_view op) const {
  const Node* node = Producer(value);
  return node != nullptr && node->op == op ? node : nullptr;
}

const Node* Matcher::SoleProducer(ValueId value, std::string_view op) const {
  const Node* node = Producer(value, op);
  return node != nullptr && readers_[value] == 1 ? node : nullptr;
}

bool Matcher::Is(ValueId value, double expected) const {
  const ValueInfo& info = graph_.info(value);
  return IsFloatScalar(info) && IsAbout(info.tensor->DoubleAt(0), expected);
}

std::optional<double> Matcher::ScalarInput(const Node& node, int i) const {
  const ValueInfo& scalar = graph_.info(node.inputs[i]);
  if (!IsFloatScalar(scalar) || scalar.rank() > graph_.info(node.inputs[1 - i]).rank()) {
    return std::nullopt;
  }
  return scalar.tensor->DoubleAt(0);
}

Matcher::Scaled Matcher::Unscale(ValueId value) const {
  Scaled result = {value};
  while (true) {
    const Node* mul = SoleProducer(result.value, "Mul");
    const Node* div = SoleProducer(result.value, "Div");
    if (const auto right = mul != nullptr ? ScalarInput(*mul, 1) : std::nullopt) {
      result = {mul->inputs[0], result.scale * *right};
    } else if (const auto left = mul != nullptr ? ScalarInput(*mul, 0) : std::nullopt) {
      result = {mul->inputs[1], result.scale * *left};
    } else if (const auto divisor = div != nullptr ? ScalarInput(*div, 1) : std::nullopt) {
      result = {div->inputs[0], result.scale / *divisor};
    } else {
      return result;
    }
  }
}

Matcher::Factors Matcher::FactorsOf(const Node& node) const {
  Factors factors;
  std::vector<const Node*> open = {&node};
  const auto add = [&](ValueId value) {
    const Scaled scaled = Unscale(value);
    factors.scale *= scaled.scale;
    const Node* inner = SoleProducer(scaled.value, "Mul");
    if (inner == nullptr) inner = SoleProducer(scaled.value, "Pow");
    if (inner != nullptr) {
      open.push_back(inner);
    } else {
      factors.values.push_back(scaled.value);
    }
  };
  for (size_t i = 0; i < open.size(); ++i) {
    const Node& next = *open[i];
    const ValueInfo& right = graph_.info(next.inputs[1]);
    const std::optional<double> scalar = ScalarInput(next, 1);
    const bool small_power = next.op == "Pow" && right.is_constant() && right.rank() == 0 &&
                             (right.tensor->DoubleAt(0) == 2 || right.tensor->DoubleAt(0) == 3);
    if (small_power) {
      factors.values.insert(factors.values.end(), right.tensor->IntAt(0), next.inputs[0]);
    } else if (next.op == "Mul" && i < kMostFactors) {
      for (const int side : {0, 1}) {
        const std::optional<double> number = ScalarInput(next, side);
        if (number) {
          factors.scale *= *number;
        } else {
          add(next.inputs[side]);
        }
      }
    } else if (next.op == "Div" && scalar) {
      factors.scale /= *scalar;
      add(next.inputs[0]);
    } else {
      factors.values.push_back(next.outputs[0]);
    }
  }
  return factors;
}

Matcher::Factors Matcher::FactorsOf(ValueId value) const {
  for (const std::string_view op : {"Mul", "Div", "Pow"}) {
    if (const Node* node = SoleProducer(value, op)) return FactorsOf(*node);
  }
  return {{value}};
}

bool IsPerColumn(const ValueInfo& info, const ValueInfo& sums, bool allow_scalar) {
  if (!info.is_constant() || sums.rank() == 0 || info.rank() > sums.rank()) return false;
  const int64_t size = info.tensor->size();
  return size == 1 ? allow_scalar || sums.shape.back() == 1
                   : info.shape.back() == size && sums.shape.back() == size;
}

bool IsAbout(double value, double expected) {
  return std::abs(value - expected) <= 1e-6 * std::abs(expected);
}

void Replace(Node& node, std::string op, std::vector<ValueId> inputs, Attributes attributes) {
  node.op = std::move(op);
  node.inputs = std::move(inputs);
  node.attributes = std::move(attributes);
}

void WrapInTransposes(Graph& graph, const std::vector<size_t>& places) {
  for (auto place = places.rbegin(); place != places.rend(); ++place) {
    const auto at = graph.nodes.begin() + static_cast<ptrdiff_t>(*place);
    const Shape order = ChannelsLastOrder(graph.info(at->outputs[0]).rank());
    const auto add_nhwc_version = [&](ValueId id) {
      return graph.AddValue(graph.values[id].name + "/channels_last");
    };
    const Node before = {
        "Transpose",      at->opset, at->name, {at->inputs[0]}, {add_nhwc_version(at->inputs[0])},
        {{"perm", order}}};
    const Node after = {"Transpose", at->opset,
                        at->name,    {add_nhwc_version(at->outputs[0])},
                        at->outputs, {{"perm", InverseOrder(order)}}};
    at->inputs[0] = before.outputs[0];
    at->outputs = after.inputs;
    graph.nodes.insert(graph.nodes.insert(at + 1, after) - 1, before);
  }
}

}  // namespace ragtime
