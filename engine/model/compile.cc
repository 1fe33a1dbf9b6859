#include "engine/model/compile.h"

#include <utility>

#include "base/status.h"
#include "engine/decoder/step_graph.h"
#include "engine/gradients/differentiate.h"
#include "engine/lowering/lower.h"
#include "engine/lowering/supported.h"
#include "engine/operators/streaming/step_windows.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"
#include "kernels/opencl/catalog.h"
#include "kernels/opencl/device.h"

namespace ragtime {
namespace {

// What the compilation of a model's graph shares with that of its subgraphs.
struct Compilation {
  const Target& host;  // Constants are folded on the CPU, in FP32.
  const Target& target;
  bool rewrite;
  bool takes_chunks;
  int64_t folding_allowance;  // In bytes.
  WeightStore& store;
};

// A chunk with no steps must not reset a sequence's state.
void KeepCellStates(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.IsOneOf("GRU LSTM RNN")) node.attributes[ops::kKeepsState] = int64_t{1};
  }
}

// Each subgraph of an If or a Loop goes through this too, so the settings hold inside it.
absl::StatusOr<Plan> CompileGraph(Graph graph, Compilation& compilation,
                                  const CompileOptions& options) {
  const Target& target = compilation.target;
  const auto compile_subgraph = [&](Graph subgraph) {
    return CompileGraph(std::move(subgraph), compilation, {});
  };

  Charge charge(target.weight_budget);  // For the graph, which lowering may make larger.
  RAGTIME_RETURN_IF_ERROR(charge.Resize(Plan::EstimateBytes(graph)));
  RAGTIME_RETURN_IF_ERROR(CheckOperatorsAreSupported(graph, target));
  RAGTIME_RETURN_IF_ERROR(ConnectGradientNodes(graph));
  RAGTIME_RETURN_IF_ERROR(Lower(graph, target, compile_subgraph));
  if (options.edit_lowered) RAGTIME_RETURN_IF_ERROR(options.edit_lowered(graph));
  RAGTIME_RETURN_IF_ERROR(charge.Resize(Plan::EstimateBytes(graph)));
  RAGTIME_RETURN_IF_ERROR(Validate(graph, target));
  if (compilation.rewrite) {
    RAGTIME_RETURN_IF_ERROR(Rewrite(graph, compilation.host, compilation.folding_allowance));
  } else if (HasGradientNodes(graph)) {
    RAGTIME_RETURN_IF_ERROR(Differentiate(graph, target));
    DropDead(graph);
  }
  if (options.edit_optimised) RAGTIME_RETURN_IF_ERROR(options.edit_optimised(graph));
  if (compilation.takes_chunks) KeepCellStates(graph);
  RAGTIME_RETURN_IF_ERROR(Specialize(graph, target, compilation.rewrite, compilation.takes_chunks));
  if (options.edit_specialized) RAGTIME_RETURN_IF_ERROR(options.edit_specialized(graph));
  return Plan::Build(std::move(graph), target, compilation.store);
}

// Opens the device that the settings name. If it lacks their precision, the model runs in FP32.
absl::StatusOr<Target> ChooseTarget(Target target, const Settings& settings) {
  if (settings.device == Device::kOpenCl) {
    RAGTIME_ASSIGN_OR_RETURN(target.device, target.catalog->Open(settings.device_index));
    const opencl::DeviceInfo& device = target.device->info();
    target.uses_images = settings.uses_images.value_or(device.PrefersImages());
    if (target.uses_images && !device.has_images())
      return Unsupported("device_memory is image, but {} has no images", device.ToString());
  }
  const bool cpu_has_it = settings.precision == DType::kInt8 ||
                          (settings.precision == DType::kBfloat16 && target.HasBfloats());
  const bool has_precision =
      target.device != nullptr ? settings.precision == DType::kFloat16 : cpu_has_it;
  if (has_precision) target.precision = settings.precision;
  return target;
}

// Returns how many bytes constant folding may produce. That is enough to convert int8 weights to
// FP32, and to rearrange those about three times. Without a bound, a few nodes that each double a
// constant would take all memory.
int64_t FoldingAllowance(const Graph& graph) { return (256 << 20) + 16 * graph.ConstantBytes(); }

}  // namespace

absl::StatusOr<Plan> Compile(Graph graph, const Settings& settings, const Target& host,
                             const CompileOptions& options) {
  RAGTIME_ASSIGN_OR_RETURN(Target target, ChooseTarget(host, settings));
  target.quantizes_by_blocks = IsDecoder(graph);
  WeightStore store(host.weight_budget, options.shared_weights);
  Compilation compilation = {host,
                             target,
                             settings.rewrite,
                             settings.stream || settings.needs_sequence_id,
                             FoldingAllowance(graph),
                             store};
  RAGTIME_ASSIGN_OR_RETURN(Plan plan, CompileGraph(std::move(graph), compilation, options));
  for (const ValueId output : plan.outputs()) {
    if (kSendable.Has(plan.info(output).dtype)) continue;
    return Unsupported("output {:?} is {}, which no protocol can carry", plan.name(output),
                       DTypeName(plan.info(output).dtype));
  }
  RAGTIME_ASSIGN_OR_RETURN(WeightStore::Weights weights, store.Finish());
  plan.set_weights(std::move(weights));
  return plan;
}

}  // namespace ragtime
