#include "engine/gradients/differentiate.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "engine/gradients/backward.h"
#include "engine/gradients/nodes.h"
#include "engine/passes/validate.h"

namespace ragtime {
namespace {

const GradientRule* FindGradientRule(const Node& node) {
  for (const GradientRules rules : {kArithmeticGradients, kConvolutionGradients, kFunctionGradients,
                                    kIndexingGradients, kNormGradients, kProductGradients,
                                    kRecurrentGradients, kReductionGradients, kShapeGradients}) {
    for (const GradientRule& rule : rules) {
      if (node.IsOneOf(rule.ops)) return &rule;
    }
  }
  return nullptr;
}

// These operators take signs. Lowering spells that with comparisons, which would give a gradient of
// zero without a word.
bool IsPartOfBinarization(const Node& node) {
  return node.origin.ends_with(".BinaryConvolve") || node.origin.ends_with(".BipolarQuant");
}

// Whether an output is a size, a position or a decision, which counts as fixed. An integer that is
// computed in any other way, such as a quantised one, still varies with the node's inputs.
bool HasNoGradient(const Graph& graph, const Node& node, size_t output) {
  if (IsPartOfBinarization(node)) return false;
  return graph.info(node.outputs[output]).dtype == DType::kBool ||
         node.IsOneOf(
             "ArgMax ArgMin NonMaxSuppression NonZero RandomNormalLike RandomUniformLike "
             "Shape Size") ||
         (output == 1 && node.IsOneOf("MaxPool TopK ai.ragtime.UnpackSequence"));
}

// The further inputs of these two operators only say which elements of the first are kept.
bool ReadsValuesOf(const Node& node, size_t input) {
  const bool only_selects = node.op == "ai.ragtime.ToSequenceLike" || node.op == ops::kClipGradient;
  return node.inputs[input] != kNoValue && (input == 0 || !only_selects);
}

// Adds the nodes for one Gradient node, to a graph that holds the nodes before it.
class Differentiation {
 public:
  Differentiation(Graph& graph, const Target& target, Validator& validator, size_t most_nodes)
      : graph_(graph), target_(target), validator_(validator), most_nodes_(most_nodes) {}

  absl::Status Run(const Node& gradient) {
    const ValueId y = gradient.inputs[ops::GradientInput::kY];
    const auto variables =
        absl::MakeConstSpan(gradient.inputs).subspan(ops::GradientInput::kFirstVariable);
    const std::vector<size_t> ancestors = AncestorsOf(y);
    FindWhatVaries(ancestors, variables);

    const auto emit = [this](Node node) { return Append(std::move(node)); };
    Backward ends(graph_, gradient, target_.isa, emit, sizes_, {}, {});
    ValueId seed = gradient.inputs[ops::GradientInput::kSeed];
    // With the Shape node, the seed has the minibatch layout of y.
    if (seed == kNoValue) seed = ends("Expand", {ends.Like(1, y), ends("Shape", {y})});
    RAGTIME_RETURN_IF_ERROR(ends.status());
    gradients_[y] = seed;

    for (auto place = ancestors.rbegin(); place != ancestors.rend(); ++place) {
      const Node forward = graph_.nodes[*place];
      const auto is_variable = [&](ValueId id) { return std::ranges::count(variables, id) > 0; };
      if (is_variable(forward.outputs[0])) continue;
      const Node named = {.op = forward.origin.empty() ? forward.op : forward.origin,
                          .name = forward.name};
      RAGTIME_RETURN_IF_ERROR(Within(named.Label(), GoBackThrough(forward, *place)));
    }

    const auto is_reached = [&](ValueId id) { return gradients_.contains(id); };
    if (std::ranges::none_of(variables, is_reached) &&
        gradient.attributes.contains(ops::kRefusesZeros))
      return Invalid("the output does not depend on the input, or only through comparisons");
    for (size_t i = 0; i < variables.size(); ++i) {
      const ValueId found = GradientOf(variables[i]);
      ends.Output(found != kNoValue ? found : ends.ZerosLike(variables[i]).id, i);
    }
    return ends.status();
  }

  absl::Status Append(Node node) {
    if (graph_.nodes.size() >= most_nodes_)
      return Invalid("the gradients take over {} nodes", kMostGradientNodes);
    graph_.nodes.push_back(std::move(node));
    return validator_.Visit(graph_.nodes.back()).status();
  }

 private:
  // Returns the places of the nodes that y is computed from, in order.
  std::vector<size_t> AncestorsOf(ValueId y) const {
    std::vector<bool> is_needed(graph_.values.size());
    is_needed[y] = true;
    std::vector<size_t> places;
    for (size_t place = graph_.nodes.size(); place-- > 0;) {
      const Node& node = graph_.nodes[place];
      if (std::ranges::none_of(node.outputs, [&](ValueId id) -> bool { return is_needed[id]; }))
        continue;
      for (const ValueId input : node.inputs) {
        if (input != kNoValue) is_needed[input] = true;
      }
      places.push_back(place);
    }
    std::ranges::reverse(places);
    return places;
  }

  void FindWhatVaries(const std::vector<size_t>& ancestors, absl::Span<const ValueId> variables) {
    varies_.resize(graph_.values.size());
    for (const ValueId variable : variables) varies_[variable] = true;
    for (const Graph::Input& input : graph_.inputs) sizes_.Offer(graph_, input.value);
    for (const size_t place : ancestors) {
      const Node& node = graph_.nodes[place];
      const std::vector<bool> inputs = WhichInputsVary(node);
      const bool any_varies = std::ranges::count(inputs, true) > 0;
      const bool may_be_fused =
          node.IsOneOf("Add BatchNormalization Conv ConvTranspose Div Gemm MatMul Mul Sub");
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (any_varies && !HasNoGradient(graph_, node, i)) varies_[node.outputs[i]] = true;
        if (!may_be_fused) sizes_.Offer(graph_, node.outputs[i]);
      }
    }
  }

  std::vector<bool> WhichInputsVary(const Node& node) const {
    std::vector<bool> flags(node.inputs.size());
    for (size_t i = 0; i < flags.size(); ++i)
      flags[i] = ReadsValuesOf(node, i) && varies_[node.inputs[i]];
    return flags;
  }

  ValueId GradientOf(ValueId id) const {
    const auto found = gradients_.find(id);
    return found != gradients_.end() ? found->second : kNoValue;
  }

  absl::Status GoBackThrough(const Node& forward, size_t place) {
    std::vector<ValueId> of_outputs;
    for (const ValueId output : forward.outputs)
      of_outputs.push_back(varies_[output] ? GradientOf(output) : kNoValue);
    if (std::ranges::count(of_outputs, kNoValue) == std::ssize(of_outputs)) return absl::OkStatus();
    const GradientRule* rule = FindGradientRule(forward);
    if (rule == nullptr || target_.HasPlugin(forward.op) || IsPartOfBinarization(forward))
      return Unsupported("Ragtime has no gradient for this operator");

    const auto emit = [this](Node node) {
      node.name += "/gradient";
      return Append(std::move(node));
    };
    Backward backward(graph_, forward, target_.isa, emit, sizes_, std::move(of_outputs),
                      WhichInputsVary(forward));
    backward.set_update_forward([&](Node node) {
      graph_.nodes[place] = std::move(node);
      return validator_.Visit(graph_.nodes[place]).status();
    });
    rule->apply(backward);
    for (size_t i = 0; i < forward.inputs.size() && backward.status().ok(); ++i) {
      if (!backward.wants(i)) continue;
      if (const ValueId given = backward.of_inputs()[i]; given != kNoValue) {
        Accumulate(backward, forward.inputs[i], given);
      } else if ((kFloats | kHalves).Has(graph_.info(forward.inputs[i]).dtype)) {
        return Unsupported("Ragtime has no gradient for its input {}", i);
      }
    }
    return backward.status();
  }

  void Accumulate(Backward& b, ValueId value, ValueId gradient) {
    // All the sequences of a nested layout share a weight, so their gradients add up.
    if (b.info(gradient).layout >= kFirstNested && b.info(value).layout < kFirstNested) {
      const ValueId stacked = b("ai.ragtime.UnpackSequence", {b.Unsqueeze(gradient, {0})});
      gradient = b("ReduceSum", {stacked, b.List({0})}, {{"keepdims", int64_t{0}}});
    }
    gradients_[value] = b.Plus(gradient, GradientOf(value));
  }

  Graph& graph_;
  const Target& target_;
  Validator& validator_;
  const size_t most_nodes_;
  std::vector<bool> varies_;  // By ValueId: whether it depends on a variable.
  SizeSources sizes_;
  std::map<ValueId, ValueId> gradients_;
};

}  // namespace

absl::Status Differentiate(Graph& graph, const Target& target) {
  const size_t most_nodes = graph.nodes.size() + kMostGradientNodes;
  Validator validator(graph, target);
  for (Node& node : std::exchange(graph.nodes, {})) {
    Differentiation differentiation(graph, target, validator, most_nodes);
    if (node.op != ops::kGradient) {
      RAGTIME_RETURN_IF_ERROR(differentiation.Append(std::move(node)));
      continue;
    }
    const std::string label = node.attributes.contains(ops::kRefusesZeros) ? "" : node.Label();
    RAGTIME_RETURN_IF_ERROR(Within(label, differentiation.Run(node)));
  }
  for (Node& node : graph.nodes) {
    if (node.op == ops::kVariable) node.op = "Identity";
  }
  return absl::OkStatus();
}

}  // namespace ragtime
