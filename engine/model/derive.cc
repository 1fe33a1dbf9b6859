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

std::string Derivation::ToString(const Signature& signature) const {
  if (!gradient) return "sparse inputs";
  return fmt::format("the gradient of {:?} with respect to {:?}",
                     signature.outputs[gradient->output].name,
                     signature.inputs[gradient->input].name);
}

absl::StatusOr<std::shared_ptr<const Model>> Derive(const Model& base, const Derivation& derivation,
                                                    Graph graph, Settings settings,
                                                    const Target& host,
                                                    const WeightStore::Weights& weights) {
  Signature signature = base.signature();
  RAGTIME_RETURN_IF_ERROR(signature.CheckBatchAxes());
  int64_t max_rows = base.max_rows();
  CompileOptions options = {.shared_weights = &weights};
  if (const std::optional<GradientPath>& path = derivation.gradient) {
    FixBatchSize(signature, graph);
    // Gradients are small differences, which narrow numbers would lose.
    settings.precision = DType::kFloat32;
    settings.device = Device::kCpu;
    // The backward pass keeps the forward one's values, so a large minibatch would outgrow the
    // arena.
    if (!settings.max_rows && max_rows >= kUsualRows) max_rows /= 2;
    options.edit_lowered = [&](Graph& lowered) {
      return AddGradient(*path, host, lowered, signature);
    };
  } else {
    options.edit_optimised = [&](Graph& optimised) {
      return TakeSparseRows(derivation.sparse_inputs, host, optimised, signature);
    };
  }
  absl::StatusOr<Plan> plan = Within(derivation.ToString(base.signature()),
                                     Compile(std::move(graph), settings, host, options));
  malloc_trim(0);
  RAGTIME_RETURN_IF_ERROR(plan.status());
  return std::make_shared<const Model>(*std::move(plan), std::move(signature), StateSpec(),
                                       max_rows);
}

}  // namespace ragtime
