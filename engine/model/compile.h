// The pipeline that takes an imported graph to a plan.

#ifndef RAGTIME_ENGINE_MODEL_COMPILE_H_
#define RAGTIME_ENGINE_MODEL_COMPILE_H_

#include <functional>

#include "absl/status/statusor.h"
#include "engine/executor/plan.h"
#include "engine/model/settings.h"

namespace ragtime {

using GraphEdit = std::function<absl::Status(Graph&)>;

struct CompileOptions {
  // These change the graph, but not its subgraphs, and must leave it validated.
  GraphEdit edit_lowered;
  GraphEdit edit_optimised;
  GraphEdit edit_specialized;
  const WeightStore::Weights* shared_weights = nullptr;
};

// Checks, lowers, optimises and plans the graph, for the device and the precision that the settings
// ask for. `host` describes the CPU and the plugins. The plan has the graph's inputs and outputs,
// in the same order.
absl::StatusOr<Plan> Compile(Graph graph, const Settings& settings, const Target& host,
                             const CompileOptions& options = {});

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_COMPILE_H_
