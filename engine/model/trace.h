// Finds a model's batch axes, sequence axes and masks, by following its inputs through the plan.

#ifndef RAGTIME_ENGINE_MODEL_TRACE_H_
#define RAGTIME_ENGINE_MODEL_TRACE_H_

#include "absl/status/statusor.h"
#include "engine/executor/plan.h"
#include "engine/model/input_axes.h"
#include "engine/model/settings.h"
#include "engine/model/signature.h"

namespace ragtime {

// What tracing needs from a validated graph, which building its plan consumes.
struct Declarations {
  explicit Declarations(const Graph& graph);

  Signature signature;  // Without axes.
  AxisNames axis_names;
};

absl::StatusOr<Signature> TraceSignature(const Declarations& declared, const Plan& plan,
                                         const Settings& settings);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_TRACE_H_
