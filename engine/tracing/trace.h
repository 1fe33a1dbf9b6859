// Finds a model's batch axes, sequence axes and masks, by following its inputs through the plan.

#ifndef RAGTIME_ENGINE_TRACING_TRACE_H_
#define RAGTIME_ENGINE_TRACING_TRACE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/executor/plan.h"
#include "engine/model/settings.h"
#include "engine/model/signature.h"
#include "engine/tracing/input_axes.h"

namespace ragtime {

// What a graph says about its inputs and outputs that its plan does not keep.
struct Declarations {
  explicit Declarations(const Graph& graph);

  AxisNames axis_names;
  std::vector<Tensor> input_defaults;  // The tensor is absent if the input has no default.
  std::vector<std::string> output_names;
};

absl::StatusOr<Signature> TraceSignature(const Declarations& declared, const Plan& plan,
                                         const Settings& settings);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TRACING_TRACE_H_
