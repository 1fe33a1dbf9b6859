#include "engine/lowering/lower.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "engine/lowering/expansion.h"
#include "engine/operators/registry.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

const Lowering* FindLowering(std::string_view op) {
  for (const absl::Span<const Lowering> table : {QuantizedLowerings(), BinaryLowerings()}) {
    const auto* found = std::ranges::find(table, op, &Lowering::op);
    if (found != table.end()) return found;
  }
  return nullptr;
}

void CollectMissing(const Graph& graph, std::set<std::string>& missing) {
  for (const Node& node : graph.nodes) {
    if (!IsSupported(node.op) && FindLowering(node.op) == nullptr)
      missing.insert(absl::CEscape(node.op));
    for (const auto& [name, attribute] : node.attributes) {
      const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (subgraph != nullptr) CollectMissing(**subgraph, missing);
    }
  }
}

class Lowerer {
 public:
  Lowerer(Graph& graph, const Target& target)
      : graph_(graph), isa_(target.isa), validator_(graph, target) {}

  // A half has a twin in FP32. Nodes read and make twins, so results are rounded only where the
  // file casts them, or returns them.
  absl::Status Visit(Node node) {
    const auto type_of = [&](ValueId id) {
      return id == kNoValue ? DType::kUndefined : graph_.fact(id).dtype;
    };
    const auto leader = std::ranges::find_if(
        node.inputs, [&](ValueId id) { return (kFloats | kHalves).Has(type_of(id)); });
    const DType type = leader != node.inputs.end() ? type_of(*leader) : DType::kUndefined;
    if (node.op == "Cast" || node.op == "CastLike") return Expand(std::move(node));
    for (ValueId& input : node.inputs) {
      if (!kHalves.Has(type_of(input))) continue;
      if (!twins_.contains(input))
        RAGTIME_RETURN_IF_ERROR(Cast(node, input, NewTwin(input), DType::kFloat32));
      input = twins_[input];
    }
    if (!kHalves.Has(type)) return Expand(std::move(node));

    const Node original = node;
    for (ValueId& output : node.outputs) output = NewTwin(output);
    RAGTIME_RETURN_IF_ERROR(Expand(std::move(node)));
    for (const ValueId output : original.outputs) {
      const DType made = type_of(twins_[output]);
      const bool is_statistic =
          original.op == "LayerNormalization" && output != original.outputs[0];
      RAGTIME_RETURN_IF_ERROR(Cast(original, twins_[output], output,
                                   made == DType::kFloat32 && !is_statistic ? type : made));
    }
    return absl::OkStatus();
  }

  bool made_twins() const { return !twins_.empty(); }

 private:
  ValueId NewTwin(ValueId half) {
    return twins_[half] = graph_.AddValue(graph_.values[half].name + "/fp32");
  }

  absl::Status Cast(const Node& near, ValueId from, ValueId to, DType dtype) {
    if (graph_.fact(from).dtype == dtype)
      return Expand({"Identity", Expansion::kOpset, near.name, {from}, {to}});
    return Expand({"Cast",
                   Expansion::kOpset,
                   near.name,
                   {from},
                   {to},
                   {{"to", static_cast<int64_t>(dtype)}}});
  }

  absl::Status Expand(Node node) {
    const Lowering* lowering = FindLowering(node.op);
    if (lowering == nullptr)
      return validator_.Visit(graph_.nodes.emplace_back(std::move(node))).status();
    for (size_t i = 0; i < lowering->least_inputs; ++i) {
      if (node.input(i) == kNoValue) return Invalid("{}: input {} is missing", node.Label(), i);
    }
    if (node.inputs.size() > lowering->most_inputs || node.outputs.empty() ||
        node.outputs.size() > lowering->most_outputs) {
      return Invalid("{}: it cannot have {} inputs and {} outputs", node.Label(),
                     node.inputs.size(), node.outputs.size());
    }
    Expansion expansion(graph_, validator_, node, isa_);
    lowering->expand(expansion);
    return Within(node.Label(), expansion.Finish());
  }

  Graph& graph_;
  const kernels::Isa isa_;
  Validator validator_;
  std::map<ValueId, ValueId> twins_;
};

}  // namespace

absl::Status Lower(Graph& graph, const Target& target) {
  std::set<std::string> missing;
  CollectMissing(graph, missing);
  if (!missing.empty())
    return Unsupported("it uses operators that Ragtime lacks: {}", absl::StrJoin(missing, ", "));

  Lowerer lowerer(graph, target);
  for (Node& node : std::exchange(graph.nodes, {}))
    RAGTIME_RETURN_IF_ERROR(lowerer.Visit(std::move(node)));
  if (lowerer.made_twins()) DropDead(graph);
  return absl::OkStatus();
}

}  // namespace ragtime
