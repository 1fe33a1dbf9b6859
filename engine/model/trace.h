// Finds a model's batch and sequence axes, by following its inputs' axes through the shape rules.

#ifndef RAGTIME_ENGINE_MODEL_TRACE_H_
#define RAGTIME_ENGINE_MODEL_TRACE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/executor/plan.h"
#include "engine/model/settings.h"
#include "engine/model/signature.h"

namespace ragtime {

// What tracing needs from a validated graph, which building its plan consumes.
struct Declarations {
  explicit Declarations(const Graph& graph);

  Signature signature;  // Without axes.
  std::vector<Graph::Input> inputs;
};

absl::StatusOr<Signature> TraceSignature(const Declarations& declared, const Plan& plan,
                                         const Settings& settings);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_TRACE_H_
