#include "engine/lowering/lower.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "engine/executor/plan.h"
#include "engine/framework/plugins.h"
#include "engine/lowering/expansion.h"
#include "engine/lowering/subgraphs.h"
#include "engine/lowering/versions.h"
#include "engine/operators/registry.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"

namespace ragtime {
namespace {

const std::map<std::string_view, Lowering>& AllLowerings() {
  static const auto& all = *[] {
    auto* by_name = new std::map<std::string_view, Lowering>;
    for (const Lowerings table :
         {kAttentionLowerings, kBinaryLowerings, kEinsumLowerings, kImageLowerings,
          kIndexingLowerings, kQuantizedLowerings, kRandomLowerings, kScanLowerings,
          kSignalLowerings, kStatisticLowerings, kTransformerLowerings}) {
      for (const Lowering& lowering : table) by_name->emplace(lowering.op, lowering);
    }
    return by_name;
  }();
  return all;
}

void CollectMissing(const Graph& graph, const Target& target, std::set<std::string>& missing) {
  for (const Node& node : graph.nodes) {
    if (!IsSupported(node.op) && !AllLowerings().contains(node.op) && !target.HasPlugin(node.op))
      missing.insert(absl::CEscape(node.op));
    for (const auto& [name, attribute] : node.attributes) {
      const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (subgraph != nullptr) CollectMissing(**subgraph, target, missing);
    }
  }
}

class Lowerer {
 public:
  Lowerer(Graph& graph, const Target& target, Rewriter rewrite)
      : graph_(graph), target_(target), rewrite_(rewrite), validator_(graph, target) {}

  // Each FP16 or BF16 value gets an FP32 version. Nodes read and write the FP32 versions, so
  // results are rounded only where the file casts them, or returns them.
  absl::Status Visit(Node node) {
    if (node.IsOneOf("BitCast Cast CastLike If Loop Scan") || target_.HasPlugin(node.op))
      return Expand(std::move(node));
    const Node original = node;
    for (ValueId& input : node.inputs) {
      if (!kHalves.Has(TypeOf(input))) continue;
      if (!fp32_versions_.contains(input))
        RAGTIME_RETURN_IF_ERROR(Cast(node, input, AddFp32Version(input), DType::kFloat32));
      input = fp32_versions_[input];
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (kHalves.Has(FloatTypeOf(original, i))) node.outputs[i] = AddFp32Version(node.outputs[i]);
    }
    RAGTIME_RETURN_IF_ERROR(Expand(std::move(node)));
    for (size_t i = 0; i < original.outputs.size(); ++i) {
      const DType half = FloatTypeOf(original, i);
      if (!kHalves.Has(half)) continue;
      const ValueId fp32 = fp32_versions_[original.outputs[i]];
      const DType wanted = TypeOf(fp32) == DType::kFloat32 ? half : TypeOf(fp32);
      RAGTIME_RETURN_IF_ERROR(Cast(original, fp32, original.outputs[i], wanted));
    }
    return absl::OkStatus();
  }

  // Whether it has made nodes that nothing may read.
  bool left_spares() const { return expanded_ || !fp32_versions_.empty(); }

 private:
  DType TypeOf(ValueId id) const {
    return id == kNoValue ? DType::kUndefined : graph_.info(id).dtype;
  }

  // The type that the file means for an output that is computed in FP32. With few exceptions, it
  // is that of the first input of any floating-point type.
  DType FloatTypeOf(const Node& node, size_t output) const {
    const bool is_named =
        node.Get<int64_t>("dtype", 0) != 0 || node.Get<int64_t>("output_dtype", 0) != 0;
    const bool is_statistic = node.op == "LayerNormalization" && output > 0;
    if (is_named || is_statistic || node.op == "MelWeightMatrix") return DType::kFloat32;
    if (node.op == "OneHot") return TypeOf(node.input(2));                    // The values.
    if (node.op == "Attention" && output == 2) return TypeOf(node.input(2));  // The values.
    if (node.op == "LinearAttention" && output == 1 && node.input(3) != kNoValue)
      return TypeOf(node.input(3));  // The past state.
    for (const ValueId input : node.inputs) {
      if ((kFloats | kHalves).Has(TypeOf(input))) return TypeOf(input);
    }
    return DType::kUndefined;
  }

  ValueId AddFp32Version(ValueId half) {
    return fp32_versions_[half] = graph_.AddValue(graph_.values[half].name + "/fp32");
  }

  absl::Status Cast(const Node& near, ValueId from, ValueId to, DType dtype) {
    if (graph_.info(from).dtype == dtype)
      return Expand({"Identity", Expansion::kOpset, near.name, {from}, {to}});
    return Expand({"Cast",
                   Expansion::kOpset,
                   near.name,
                   {from},
                   {to},
                   {{"to", static_cast<int64_t>(dtype)}}});
  }

  absl::Status Expand(Node node) {
    if (node.IsOneOf("If Loop")) return Within(node.Label(), LowerControlFlow(node));
    const auto found = AllLowerings().find(node.op);
    if (found == AllLowerings().end() || target_.HasPlugin(node.op)) return Keep(std::move(node));
    const Lowering* lowering = &found->second;
    for (size_t i = 0; i < lowering->least_inputs; ++i) {
      if (node.input(i) == kNoValue) return Invalid("{}: input {} is missing", node.Label(), i);
    }
    if (node.inputs.size() > lowering->most_inputs || node.outputs.empty() ||
        node.outputs.size() > lowering->most_outputs) {
      return Invalid("{}: it cannot have {} inputs and {} outputs", node.Label(),
                     node.inputs.size(), node.outputs.size());
    }
    const auto emit = [this](Node part) { return Expand(std::move(part)); };
    Expansion expansion(graph_, node, target_.isa, emit);
    expanded_ = true;
    lowering->expand(expansion);
    return Within(node.Label(), expansion.Finish());
  }

  absl::Status LowerControlFlow(Node node) {
    RAGTIME_RETURN_IF_ERROR(CheckSubgraphs(graph_, node));
    expanded_ = true;
    if (std::optional<std::vector<Node>> branch = InlineTakenBranch(graph_, node)) {
      for (Node& inner : *branch) RAGTIME_RETURN_IF_ERROR(Visit(std::move(inner)));
      return absl::OkStatus();
    }
    RAGTIME_RETURN_IF_ERROR(PlanSubgraphs(graph_, node, [&](Graph inner) -> absl::StatusOr<Plan> {
      RAGTIME_RETURN_IF_ERROR(Lower(inner, target_, rewrite_));
      RAGTIME_RETURN_IF_ERROR(rewrite_(inner));
      return Plan::Build(std::move(inner), target_);
    }));
    return Keep(std::move(node));
  }

  absl::Status Keep(Node node) {
    return validator_.Visit(graph_.nodes.emplace_back(std::move(node))).status();
  }

  Graph& graph_;
  const Target& target_;
  const Rewriter rewrite_;
  bool expanded_ = false;
  Validator validator_;
  std::map<ValueId, ValueId> fp32_versions_;  // By the FP16 or BF16 value.
};

}  // namespace

absl::Status Lower(Graph& graph, const Target& target, Rewriter rewrite) {
  std::set<std::string> missing;
  CollectMissing(graph, target, missing);
  if (!missing.empty())
    return Unsupported("it uses operators that Ragtime lacks: {}", absl::StrJoin(missing, ", "));
  RAGTIME_RETURN_IF_ERROR(CheckVersions(graph, target));

  Lowerer lowerer(graph, target, rewrite);
  for (Node& node : std::exchange(graph.nodes, {}))
    RAGTIME_RETURN_IF_ERROR(lowerer.Visit(std::move(node)));
  if (lowerer.left_spares()) DropDead(graph);
  return Validate(graph, target);
}

std::vector<std::string_view> LoweredOperators() {
  std::vector<std::string_view> ops;
  for (const auto& [op, lowering] : AllLowerings()) ops.push_back(op);
  return ops;
}

}  // namespace ragtime
