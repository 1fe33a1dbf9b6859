#include "engine/passes/validate.h"

#include <algorithm>

#include "base/status.h"
#include "engine/framework/decoding.h"
#include "engine/framework/deferred.h"
#include "engine/framework/evaluate.h"
#include "engine/framework/fused.h"
#include "engine/operators/registry.h"

namespace ragtime {
namespace {

// Whether this input of the node may be a deferred constant. The operator, and the passes that
// match it, must then read that input's elements only through deferred.h or a WeightStore.
bool TakesDeferred(const Node& node, size_t input) {
  if (node.op == "com.microsoft.GatherBlockQuantized") return input != 1;
  if (node.op == ops::kBlockLinear || node.op == ops::kProjections) {
    input %= ops::BlockInput::kCount;
    return input == ops::kWeights || input >= ops::BlockInput::kScales;
  }
  if (input == 0) {
    return node.IsOneOf(
        "Cast DequantizeLinear Flatten Gather Identity Reshape Squeeze Transpose Unsqueeze");
  }
  if (node.IsOneOf("GRU LSTM RNN ragtime.TracedGRU ragtime.TracedLSTM ragtime.TracedRNN"))
    return input <= 2;
  if (node.op == "ragtime.RecurrentGradient") return input == 2;
  return input == 1 &&
         node.IsOneOf(
             "Conv ConvTranspose Gemm MatMul MatMulInteger ragtime.BfloatConv ragtime.BfloatLinear "
             "ragtime.BinaryConv ragtime.BlockQuantizedLinear ragtime.Conv ragtime.ConvTranspose "
             "ragtime.IntegerConv "
             "ragtime.IntegerLinear ragtime.Linear ragtime.RowQuantizedConv "
             "ragtime.RowQuantizedLinear ragtime.SparseLinear");
}

// Gives data to every other deferred input, so that no other code has to know of them.
absl::Status LoadInputs(const Graph& graph, const Node& node, const Target& target) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoValue) continue;
    // This runs after every pass, so most constants are ruled out without a look at their buffers.
    const ValueInfo& input = graph.info(node.inputs[i]);
    if (!input.is_constant() || input.rank() == 0 || kIndices.Has(input.dtype)) continue;
    if (!IsDeferred(*input.tensor)) continue;
    if (TakesDeferred(node, i) && !target.HasPlugin(node.op)) continue;
    RAGTIME_RETURN_IF_ERROR(LoadInPlace(*input.tensor, target.weight_budget));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Validate(Graph& graph, const Target& target) {
  while (true) {
    Validator validator(graph, target);
    for (const Node& node : graph.nodes) RAGTIME_RETURN_IF_ERROR(validator.Visit(node).status());
    if (!validator.fixed_a_size()) return validator.Finish();
  }
}

Validator::Validator(Graph& graph, const Target& target)
    : graph_(graph), target_(target), layouts_(graph) {
  for (const Graph::Input& input : graph.inputs) {
    graph.values[input.value].info.layout = kInputsLayout;
    for (Dim& size : graph.values[input.value].info.shape) {
      if (!size.is_number()) size = symbols_.Fresh(Dim::kData);
    }
  }
}

absl::StatusOr<std::unique_ptr<Operator>> Validator::Visit(const Node& node) {
  if (const absl::Status loaded = LoadInputs(graph_, node, target_); !loaded.ok())
    return Within(node.Label(), loaded);
  absl::StatusOr<std::unique_ptr<Operator>> op = MakeOperator(graph_, node, target_);
  if (!op.ok()) return Within(node.Label(), op.status());
  if (const absl::Status fits = layouts_.CheckInputs(node, **op); !fits.ok())
    return Within(node.Label(), fits);
  const ValueInfoList in = graph_.InputInfos(node);
  absl::StatusOr<ValueInfoList> infos =
      InferValueInfos(**op, in, static_cast<int>(node.outputs.size()), symbols_);
  if (!infos.ok()) return Within(node.Label(), infos.status());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    graph_.values[node.outputs[i]].info = std::move((*infos)[i]);
  }
  layouts_.NoteOutputs(node);

  DimConstraints constraints;
  if (std::ranges::all_of(in, &ValueInfo::has_rank)) (*op)->ConstrainDims(in, constraints);
  ApplyConstraints(constraints);
  return op;
}

void Validator::ApplyConstraints(const DimConstraints& constraints) {
  for (const Graph::Input& input : graph_.inputs) {
    Dims& shape = graph_.values[input.value].info.shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const Dim open = shape[axis];
      if (open.is_number()) continue;
      for (auto [size, needed] : constraints.equal) {
        if (size.is_number()) std::swap(size, needed);
        const Dim factor = size / open;  // This is above 1 after a Flatten, for example.
        if (!needed.is_number() || !factor.is_number() || factor.number() < 1) continue;
        shape[axis] = needed / factor;
        fixed_a_size_ = true;
      }
    }
  }
}

}  // namespace ragtime
