#include "engine/model/build.h"

#include "base/status.h"
#include "engine/model/compile.h"
#include "engine/streaming/declared_state.h"
#include "engine/streaming/stream.h"
#include "engine/tracing/trace.h"

namespace ragtime {
namespace {

absl::StatusOr<ModelParts> BuildStateless(Graph graph, const Settings& settings, const Target& host,
                                          const WeightStore::Weights* shared_weights = nullptr) {
  const Declarations declared(graph);
  RAGTIME_ASSIGN_OR_RETURN(
      Plan plan, Compile(std::move(graph), settings, host, {.shared_weights = shared_weights}));
  RAGTIME_ASSIGN_OR_RETURN(Signature signature, TraceSignature(declared, plan, settings));
  return ModelParts{std::move(plan), std::move(signature)};
}

absl::StatusOr<ModelParts> BuildWithDeclaredState(Graph graph, const Settings& settings,
                                                  const Target& host) {
  RAGTIME_RETURN_IF_ERROR(MoveDeclaredInputsLast(settings, graph));
  RAGTIME_ASSIGN_OR_RETURN(ModelParts parts, BuildStateless(std::move(graph), settings, host));
  RAGTIME_ASSIGN_OR_RETURN(parts.state,
                           SplitOffDeclaredInputs(settings, host.weight_budget, parts.signature));
  return parts;
}

// Only a plan shows which axes are the batch and time, so the graph is compiled twice. The first
// plan is freed before the second is made.
absl::StatusOr<ModelParts> BuildStreamed(Graph graph, const Settings& settings,
                                         const Target& host) {
  if (!settings.states.empty() || !settings.controls.empty())
    return Invalid("it finds the state by itself, so none may be declared");
  if (!settings.rewrite) return Invalid("it needs the rewrites, which are turned off");
  if (settings.device != Device::kCpu) return Invalid("it needs the setting device=cpu");

  Signature signature;
  {
    RAGTIME_ASSIGN_OR_RETURN(ModelParts whole, BuildStateless(graph, settings, host));
    signature = std::move(whole.signature);
  }
  const auto is_text = [&](const Value& value) { return value.info.dtype == DType::kString; };
  if (std::ranges::any_of(graph.values, is_text)) return Unsupported("strings cannot be streamed");
  RAGTIME_RETURN_IF_ERROR(FixBatchOfOne(signature, graph));
  signature.max_length.reset();
  StateSpec state;
  const auto stream = [&](Graph& optimised) -> absl::Status {
    RAGTIME_ASSIGN_OR_RETURN(state, Stream(host, signature, optimised));
    return absl::OkStatus();
  };
  RAGTIME_ASSIGN_OR_RETURN(Plan plan,
                           Compile(std::move(graph), settings, host, {.edit_optimised = stream}));
  return ModelParts{std::move(plan), std::move(signature), std::move(state)};
}

// Only the last chunk could tell padding at a sequence's end from a gap in it. So a model with
// state computes every step that it is sent.
void ForgetMasks(Signature& signature) {
  signature.masks.clear();
  signature.main_axes = Invalid("a model with state takes its steps without padding or lengths");
  for (TensorSpec& spec : signature.inputs) spec.spans.reset();
}

}  // namespace

absl::StatusOr<ModelParts> BuildModel(Graph graph, const Settings& settings, const Target& host,
                                      const WeightStore::Weights* shared_weights) {
  if (!settings.stream && !settings.needs_sequence_id)
    return BuildStateless(std::move(graph), settings, host, shared_weights);
  if (!settings.lengths_from.empty() && settings.lengths_from != "none")
    return Invalid("a model with state takes no padding, and so no setting lengths_from");
  RAGTIME_ASSIGN_OR_RETURN(
      ModelParts parts, settings.stream
                            ? Within("stream=true", BuildStreamed(std::move(graph), settings, host))
                            : BuildWithDeclaredState(std::move(graph), settings, host));
  ForgetMasks(parts.signature);
  return parts;
}

}  // namespace ragtime
