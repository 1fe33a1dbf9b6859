#include <algorithm>
#include <map>
#include <set>

#include "base/status.h"
#include "engine/decoder/attention_operands.h"
#include "engine/decoder/rewrites.h"
#include "engine/decoder/step_sizes.h"
#include "engine/framework/axes.h"
#include "engine/framework/decoding.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"
#include "kernels/panels/paged_attention.h"

namespace ragtime {
namespace {

using CachedInput = ops::CachedAttentionInput;

// Replaces the attention nodes. Each keeps its mask as a bias for now.
class AttentionCacher {
 public:
  AttentionCacher(Graph& graph, const StepInputs& in, bool is_bf16)
      : graph_(graph), in_(in), is_bf16_(is_bf16), find_(graph), write_(graph) {}

  absl::StatusOr<PageLayout> Run() && {
    for (const Node& node : graph_.nodes) {
      if (node.op == "ragtime.Attention") {
        RAGTIME_RETURN_IF_ERROR(Within(node.Label(), Replace(node)));
      } else {
        write_.Keep(node);
      }
    }
    for (const std::vector<ValueId>* pasts : {&in_.pasts, &in_.cross_pasts}) {
      for (const ValueId past : *pasts) {
        if (!cached_.contains(past))
          return Unsupported("{:?} does not go into a plain softmax attention",
                             graph_.values[past].name);
      }
    }
    write_.Finish();
    return std::move(layout_);
  }

 private:
  // The keys or the values of one attention.
  struct Source {
    ValueId added = kNoValue;  // Cross-attention adds none.
    size_t place;              // That of the past, in its list.
    int64_t heads;
    int64_t size;
  };

  // Matches Concat(past, added) if that is the past's present, or else a past of cross-attention.
  absl::StatusOr<Source> MatchSource(ValueId operand, const Shape& order,
                                     const Shape& expected_order) {
    const ValueId value = find_.WithoutRepeats(operand);
    const std::optional<Dims> shape = find_.ShapeOf({value});
    const Node* concat = find_.match().Producer(value, "Concat");
    const bool appends = concat != nullptr && concat->inputs.size() == 2 &&
                         AxesFrom(concat->Get<int64_t>("axis", 0), graph_.info(value)) == 2;
    const ValueId past = appends ? concat->inputs[0] : value;
    const std::vector<ValueId>& pasts = appends ? in_.pasts : in_.cross_pasts;
    const auto place = static_cast<size_t>(std::ranges::find(pasts, past) - pasts.begin());
    if (!shape || order != expected_order || place == pasts.size() ||
        (appends &&
         (graph_.outputs[1 + place].value != value || !find_.ShapeOf({concat->inputs[1]}))) ||
        !cached_.insert(past).second) {
      return Unsupported(
          "its keys and values are not FP32 pasts of [batch, heads, tokens, size] that only it "
          "reads");
    }
    return Source{appends ? concat->inputs[1] : kNoValue, place, (*shape)[1].number(),
                  (*shape)[3].number()};
  }

  // Takes the room for a layer in the pages, and returns the attributes that say where it is.
  Attributes Allocate(const Source& keys, const Source& values) {
    const bool is_cross = keys.added == kNoValue;
    int64_t& floats = is_cross ? layout_.source_floats : layout_.floats;
    Attributes attributes = {{"key_heads", keys.heads},
                             {"key_size", keys.size},
                             {"value_size", values.size},
                             {"bf16", int64_t{is_bf16_}},
                             {"offset", floats}};
    floats +=
        keys.heads * kernels::PagedHead{keys.size, values.size, nullptr, 0, is_bf16_}.floats();
    if (is_cross) layout_.cross_layers.push_back({keys.place, values.place, attributes});
    return attributes;
  }

  absl::Status Replace(const Node& node) {
    const auto order = [&](const char* name) { return node.Get(name, Shape()); };
    RAGTIME_ASSIGN_OR_RETURN(const Source keys,
                             MatchSource(node.inputs[1], order("k_order"), {0, 1, 3, 2}));
    RAGTIME_ASSIGN_OR_RETURN(const Source values,
                             MatchSource(node.inputs[2], order("v_order"), {0, 1, 2, 3}));
    std::vector<Heads> operands = {{node.inputs[0], order("q_order")}};
    const std::optional<Dims> queries = find_.ShapeOf(operands[0]);
    if (!queries || (keys.added == kNoValue) != (values.added == kNoValue) ||
        keys.heads != values.heads || (*queries)[1].number() % keys.heads != 0 ||
        order("output_order").size() != 4) {
      return Unsupported("its queries, keys and values do not have heads that fit each other");
    }

    std::vector<ValueId> inputs(CachedInput::kCount, kNoValue);
    inputs[CachedInput::kBias] = node.input(3);
    if (keys.added != kNoValue) {
      operands.insert(operands.end(), {{keys.added}, {values.added}});
      const std::optional<RotaryHeads> q = find_.MatchRotary(operands[0]),
                                       k = find_.MatchRotary(operands[1]);
      if (q && k && q->cosines == k->cosines && q->sines == k->sines) {
        operands[0] = q->heads;
        operands[1] = k->heads;
        inputs[CachedInput::kCosines] = q->cosines;
        inputs[CachedInput::kSines] = q->sines;
      }
    }
    Shape columns, widths;
    for (size_t i = 0; i < operands.size(); ++i) {
      const TokenRows rows = find_.RowsOf(operands[i], write_);
      inputs[i] = rows.value;
      columns.push_back(rows.column);
      widths.push_back(rows.width);
    }
    Attributes attributes = Allocate(keys, values);
    attributes.merge(Attributes{{"heads", (*queries)[1].number()},
                                {"scale", node.Get("scale", 1.0F)},
                                {"columns", columns},
                                {"widths", widths}});
    const ValueId rows = graph_.AddValue(node.name);
    write_.Keep({ops::kCachedAttention, node.opset, node.name, inputs, {rows}, attributes});
    const Tensor shape = Tensor::Of<int64_t>({4}, {1, -1, (*queries)[1].number(), values.size});
    const ValueId by_token = write_("Reshape", {rows, graph_.AddConstant(node.name, shape)});
    write_("Transpose", {by_token}, {{"perm", Permuted(Shape{0, 2, 1, 3}, order("output_order"))}},
           node.outputs[0]);
    return absl::OkStatus();
  }

  Graph& graph_;
  const StepInputs& in_;
  const bool is_bf16_;
  const OperandFinder find_;
  NodeWriter write_;
  std::set<ValueId> cached_;
  PageLayout layout_;
};

absl::Status DropPlainMasks(Graph& graph, const StepInputs& in, const StepLimits& limits,
                            const Target& target) {
  std::map<std::pair<ValueId, bool>, bool> is_plain;
  for (Node& node : graph.nodes) {
    if (node.op != ops::kCachedAttention) continue;
    ValueId& mask = node.inputs[CachedInput::kBias];
    const bool is_cross = node.inputs[CachedInput::kKeys] == kNoValue;
    const auto [entry, is_new] = is_plain.try_emplace({mask, is_cross});
    if (is_new) {
      RAGTIME_ASSIGN_OR_RETURN(
          entry->second,
          Within(node.Label(), IsPlainMask(graph, mask, is_cross, in, limits, target)));
    }
    if (entry->second) mask = kNoValue;
  }
  return absl::OkStatus();
}

// Most models join the heads again, which an attention's output has been split into.
void DropUndoneReshapes(Graph& graph) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    const Node* first = node.op == "Reshape" ? match.Producer(node.inputs[0], "Reshape") : nullptr;
    const ValueInfo& result = graph.info(node.outputs[0]);
    if (first != nullptr && result.has_rank && graph.info(first->inputs[0]).shape == result.shape)
      Replace(node, "Identity", {first->inputs[0]});
  }
}

}  // namespace

absl::StatusOr<PageLayout> CacheAttention(Graph& graph, const StepInputs& in,
                                          const StepLimits& limits, const Target& target) {
  std::vector<ValueId> presents;
  for (size_t i = 1; i < graph.outputs.size(); ++i) presents.push_back(graph.outputs[i].value);
  // BF16 rounds no more than the products of either lower precision do.
  const bool is_bf16 = limits.precision != DType::kFloat32;
  RAGTIME_ASSIGN_OR_RETURN(PageLayout layout, AttentionCacher(graph, in, is_bf16).Run());
  TakeShapesFromSizes(graph, in, presents);
  graph.outputs.resize(1);
  RAGTIME_RETURN_IF_ERROR(CleanUp(graph, target));
  // A mask's size may have hidden that an attention has a row for each token. It no longer does.
  TakeShapesFromSizes(graph, in, {});
  RAGTIME_RETURN_IF_ERROR(CleanUp(graph, target));
  RAGTIME_RETURN_IF_ERROR(DropPlainMasks(graph, in, limits, target));
  DropUndoneReshapes(graph);
  RAGTIME_RETURN_IF_ERROR(CleanUp(graph, target));

  const auto first = graph.inputs.begin() + StepInputs::kFixedCount;
  const auto last = first + std::ssize(in.pasts) + std::ssize(in.cross_pasts);
  for (auto past = first; past != last; ++past) {
    if (IsRead(graph, past->value))
      return Unsupported("more than its attention reads {:?}", graph.values[past->value].name);
  }
  graph.inputs.erase(first, last);
  return layout;
}

absl::Status CleanUp(Graph& graph, const Target& target) {
  DropDead(graph);
  RAGTIME_RETURN_IF_ERROR(Validate(graph, target));
  DropIdentities(graph);
  MergeDuplicates(graph);
  DropDead(graph);
  return Validate(graph, target);
}

bool IsRead(const Graph& graph, ValueId value) {
  return std::ranges::any_of(
      graph.nodes, [&](const Node& node) { return std::ranges::count(node.inputs, value) > 0; });
}

}  // namespace ragtime
