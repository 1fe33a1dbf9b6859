#include "engine/decoder/step_sizes.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "engine/framework/deferred.h"
#include "engine/framework/evaluate.h"
#include "engine/operators/registry.h"
#include "engine/tensor/strides.h"

namespace ragtime {
namespace {

constexpr int kTokenAxis = 2;

// After a softmax, a key with this bias has a weight of exactly zero.
constexpr float kHidden = -10'000;

struct ProbeSizes {
  int64_t past;
  int64_t tokens;
  int64_t source;
};

// Returns the nodes that `value` depends on, in order. It fails if they read any input's elements
// but for the sizes.
absl::StatusOr<std::vector<const Node*>> NodesFromSizes(const Graph& graph, ValueId value,
                                                        const StepInputs& in) {
  std::vector<bool> needed(graph.values.size());
  needed[value] = true;
  std::vector<const Node*> nodes;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) -> bool { return needed[id]; }))
      continue;
    nodes.push_back(&*node);
    if (node->op == "Shape" && node->inputs[0] == in.ids) continue;
    for (const ValueId input : node->inputs) {
      if (input != kNoValue) needed[input] = true;
    }
  }
  for (const Graph::Input& input : graph.inputs) {
    if (needed[input.value] && input.value != in.past_length && input.value != in.source_length)
      return Unsupported("its mask depends on {:?}", graph.values[input.value].name);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

absl::StatusOr<Tensor> EvaluateAt(const Graph& graph, ValueId value,
                                  absl::Span<const Node* const> nodes, const StepInputs& in,
                                  const ProbeSizes& sizes, const Target& target) {
  constexpr int64_t kMostBytes = 256 << 20;
  std::map<ValueId, Tensor> known = {
      {in.ids, Tensor::Of<int64_t>({1, sizes.tokens}, std::vector<int64_t>(sizes.tokens))},
      {in.past_length, Tensor::Of<int64_t>({1}, {sizes.past})},
      {in.source_length, Tensor::Of<int64_t>({1}, {sizes.source})}};
  const auto find = [&](ValueId id) -> absl::StatusOr<const Tensor*> {
    if (id == kNoValue) return nullptr;
    if (const Tensor* constant = graph.info(id).tensor) {
      RAGTIME_ASSIGN_OR_RETURN(known[id], ReadWhole(*constant, target.weight_budget));
    }
    return &known[id];
  };
  for (const Node* node : nodes) {
    if (node->op.starts_with("ragtime.") && node->op.ends_with("Linear"))
      return Unsupported("its mask has weights of its own");
    std::vector<const Tensor*> inputs;
    for (const ValueId id : node->inputs) {
      RAGTIME_ASSIGN_OR_RETURN(inputs.emplace_back(), find(id));
    }
    RAGTIME_ASSIGN_OR_RETURN(const std::unique_ptr<Operator> op,
                             MakeOperator(graph, *node, target));
    RAGTIME_ASSIGN_OR_RETURN(std::vector<Tensor> outputs,
                             Evaluate(*op, inputs, static_cast<int>(node->outputs.size()),
                                      kMostBytes, target.weight_budget));
    for (size_t i = 0; i < outputs.size(); ++i) known[node->outputs[i]] = std::move(outputs[i]);
  }
  RAGTIME_ASSIGN_OR_RETURN(const Tensor* result, find(value));
  return *result;
}

// Does the work of IsPlainMask for one step.
absl::StatusOr<bool> IsPlainAt(const Tensor& mask, const ProbeSizes& sizes, bool is_cross) {
  const int64_t keys = is_cross ? sizes.source : sizes.past + sizes.tokens;
  const int64_t heads = mask.rank() >= 3 ? mask.shape()[mask.rank() - 3] : 1;
  RAGTIME_RETURN_IF_ERROR(
      CheckBroadcastsTo(ValueInfo::Of(mask).shape, {1, heads, sizes.tokens, keys}));
  const Strides strides = BroadcastStrides(mask.shape(), 4);
  bool is_plain = true;
  for (int64_t row = 0; row < heads * sizes.tokens; ++row) {
    const int64_t token = row % sizes.tokens, seen = is_cross ? keys : sizes.past + token + 1;
    const float* biases = mask.data<float>() + row / sizes.tokens * strides[1] + token * strides[2];
    for (int64_t key = 0; key < keys; ++key) {
      const float bias = biases[key * strides[3]];
      if (key >= seen && !(bias <= kHidden))
        return Unsupported("its mask shows a token those after it");
      is_plain &= key >= seen || bias == 0;
    }
  }
  return is_plain;
}

}  // namespace

void TakeShapesFromSizes(Graph& graph, const StepInputs& in, const std::vector<ValueId>& presents) {
  NodeWriter write(graph);
  const ValueId tokens = write.CountTokens(in.ids), total = write("Add", {in.past_length, tokens});
  std::vector<std::pair<Dim, ValueId>> sizes = {{graph.info(in.ids).shape[1], tokens}};
  const auto note = [&](const std::vector<ValueId>& values, int axis, ValueId size) {
    for (const ValueId id : values) {
      if (id != kNoValue && graph.info(id).rank() > axis)
        sizes.emplace_back(graph.info(id).shape[axis], size);
    }
  };
  // A file may leave a past's other sizes open, and then its present gives them.
  for (size_t i = 0; i < presents.size(); ++i) {
    const Dims shape = graph.info(presents[i]).shape;
    for (int axis = 0; axis < graph.info(in.pasts[i]).rank() && axis < std::ssize(shape); ++axis) {
      if (shape[axis].is_number() && !graph.info(in.pasts[i]).shape[axis].is_number())
        note({in.pasts[i]}, axis, write.List({shape[axis].number()}));
    }
  }
  note(in.pasts, kTokenAxis, in.past_length);
  note(presents, kTokenAxis, total);
  note(in.cross_pasts, kTokenAxis, in.source_length);
  note({in.encoder_states}, 1, in.source_length);

  for (Node& node : graph.nodes) {
    const Dims shape =
        node.op == "Shape" ? graph.info(node.outputs[0]).Elements().value_or(Dims()) : Dims();
    std::vector<ValueId> parts;
    for (const Dim& size : shape) {
      const auto found = std::ranges::find(sizes, size, &std::pair<Dim, ValueId>::first);
      if (size.is_number()) {
        parts.push_back(write.List({size.number()}));
      } else if (found != sizes.end()) {
        parts.push_back(found->second);
      }
    }
    if (!shape.empty() && parts.size() == shape.size()) {
      write("Concat", parts, {{"axis", int64_t{0}}}, node.outputs[0]);
    } else {
      write.Keep(std::move(node));
    }
  }
  write.Finish();
}

absl::StatusOr<bool> IsPlainMask(const Graph& graph, ValueId mask, bool is_cross,
                                 const StepInputs& in, const StepLimits& limits,
                                 const Target& target) {
  if (mask == kNoValue) {
    if (is_cross || limits.takes_one_token) return true;
    return Unsupported("it has no mask to hide the tokens after each one");
  }
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesFromSizes(graph, mask, in));
  // A sliding window or a bias by distance shows most plainly at the far end.
  const int64_t context = limits.context_length;
  const int64_t tokens = limits.takes_one_token ? 1 : std::min<int64_t>(3, context);
  bool is_plain = true;
  for (const ProbeSizes& sizes : {ProbeSizes{0, 1, 1}, ProbeSizes{0, tokens, 5},
                                  ProbeSizes{(context - tokens) / 2, tokens, 2},
                                  ProbeSizes{context - tokens, tokens, context}}) {
    RAGTIME_ASSIGN_OR_RETURN(const Tensor values,
                             EvaluateAt(graph, mask, nodes, in, sizes, target));
    RAGTIME_ASSIGN_OR_RETURN(const bool is_plain_here, IsPlainAt(values, sizes, is_cross));
    is_plain &= is_plain_here;
  }
  return is_plain;
}

}  // namespace ragtime
