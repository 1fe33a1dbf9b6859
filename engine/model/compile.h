// The pipeline that takes an imported graph to a plan.

#ifndef RAGTIME_ENGINE_MODEL_COMPILE_H_
#define RAGTIME_ENGINE_MODEL_COMPILE_H_

#include "absl/status/statusor.h"
#include "engine/executor/plan.h"
#include "engine/model/settings.h"

namespace ragtime {

// Checks, lowers, optimises and plans the graph, for the device and the precision that the settings
// ask for. `host` describes the CPU and the plugins. The plan has the graph's inputs and outputs,
// in the same order.
absl::StatusOr<Plan> Compile(Graph graph, const Settings& settings, const Target& host);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_COMPILE_H_
