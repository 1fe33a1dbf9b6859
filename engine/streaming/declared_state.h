// State that a model has among its own inputs and outputs, and that its settings name.

#ifndef RAGTIME_ENGINE_STREAMING_DECLARED_STATE_H_
#define RAGTIME_ENGINE_STREAMING_DECLARED_STATE_H_

#include "engine/graph/graph.h"
#include "engine/model/settings.h"
#include "engine/streaming/state_spec.h"

namespace ragtime {

// Gives the graph the inputs and outputs that StateSpec describes: it moves the declared inputs to
// the end, and appends each state's output once more.
absl::Status MoveDeclaredInputsLast(const Settings& settings, Graph& graph);

// Takes those inputs and outputs out of the signature that was traced from such a graph, and
// returns their description. The initial state is charged to `budget`.
absl::StatusOr<StateSpec> SplitOffDeclaredInputs(const Settings& settings,
                                                 const std::shared_ptr<MemoryBudget>& budget,
                                                 Signature& signature);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_STREAMING_DECLARED_STATE_H_
