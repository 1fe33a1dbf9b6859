#include "engine/model/derive.h"

#include <malloc.h>

#include "base/status.h"
#include "engine/model/compile.h"
#include "engine/sparse/sparse_model.h"

namespace ragtime {
namespace {

// Only Predict runs a derived model, and its items are batches of one. With that size known, most
// broadcasts are known at load too.
void FixBatchSize(const Signature& signature, Graph& graph) {
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    Dims& shape = graph.values[graph.inputs[i].value].info.shape;
    if (spec.batch_axis && *spec.batch_axis < std::ssize(shape)) shape[*spec.batch_axis] = 1;
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Model>> Derive(const Model& base, const Derivation& derivation,
                                                    Graph graph, Settings settings,
                                                    const Target& host,
                                                    const WeightStore::Weights& weights) {
  Signature signature = base.signature();
  RAGTIME_RETURN_IF_ERROR(signature.CheckBatchAxes());
  CompileOptions options = {.shared_weights = &weights};
  std::string subject = "sparse inputs";
  if (const std::optional<GradientPath>& path = derivation.gradient) {
    subject = fmt::format("the gradient of {:?} with respect to {:?}",
                          signature.outputs[path->output].name, signature.inputs[path->input].name);
    FixBatchSize(signature, graph);
    // Gradients are small differences, which narrow numbers would lose.
    settings.precision = DType::kFloat32;
    settings.device = Device::kCpu;
    options.edit_lowered = [&](Graph& lowered) {
      return AddGradient(*path, host, lowered, signature);
    };
  } else {
    options.edit_optimised = [&](Graph& optimised) {
      return TakeSparseRows(derivation.sparse_inputs, host, optimised, signature);
    };
  }
  absl::StatusOr<Plan> plan = Within(subject, Compile(std::move(graph), settings, host, options));
  malloc_trim(0);
  RAGTIME_RETURN_IF_ERROR(plan.status());
  return std::make_shared<const Model>(*std::move(plan), std::move(signature), StateSpec(),
                                       base.max_rows());
}

}  // namespace ragtime
