// The setting stream=true: finds the state of a model that exports none, and rewrites its graph to
// take a sequence in chunks.

#ifndef RAGTIME_ENGINE_STREAMING_STREAM_H_
#define RAGTIME_ENGINE_STREAMING_STREAM_H_

#include "engine/framework/target.h"
#include "engine/graph/graph.h"
#include "engine/streaming/state_spec.h"

namespace ragtime {

// Fixes the batch size at 1, in an imported graph and in the signature that was traced from it.
// Only time may then be dynamic, so each value's shape shows where its steps are.
absl::Status FixBatchOfOne(Signature& signature, Graph& graph);

// Rewrites such a graph, after the optimisation passes, and gives the signature's outputs their new
// shapes. It fails, naming the node, if the graph needs the whole sequence.
absl::StatusOr<StateSpec> Stream(const Target& target, Signature& signature, Graph& graph);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_STREAMING_STREAM_H_
