// The rules that replace a node which reads steps. Each adds nodes that give the same steps in
// chunks, and sets the timing of the node's outputs. An error says why the node needs more than
// the steps so far, in words that follow its name.

#ifndef RAGTIME_ENGINE_STREAMING_RULES_H_
#define RAGTIME_ENGINE_STREAMING_RULES_H_

#include "absl/status/status.h"
#include "engine/streaming/stream_graph.h"

namespace ragtime::streaming {

// For a node that computes each step from the same step of its inputs. The other rules fall back on
// this one if their node does not work along time.
absl::Status EachStepAlone(StreamGraph& graph, Node node);
// Skips that rule's check of the operator, for a caller that knows that it mixes no steps.
absl::Status KeepInStep(StreamGraph& graph, Node node);

absl::Status Reshape(StreamGraph& graph, Node node);
absl::Status Expand(StreamGraph& graph, Node node);
absl::Status Reduce(StreamGraph& graph, Node node);
absl::Status Resize(StreamGraph& graph, Node node);

// These look at a window of steps.
absl::Status ConvolutionOrPool(StreamGraph& graph, Node node);
absl::Status ConvTranspose(StreamGraph& graph, Node node);

// These add steps at the ends, or drop some.
absl::Status Pad(StreamGraph& graph, Node node);
absl::Status Concat(StreamGraph& graph, Node node);
absl::Status Slice(StreamGraph& graph, Node node);

// These carry a summary of all earlier steps.
absl::Status Recurrent(StreamGraph& graph, Node node);
absl::Status CumSum(StreamGraph& graph, Node node);
absl::Status Gather(StreamGraph& graph, Node node);
// For a node that reads only the last step of its input 0.
absl::Status OfLastStep(StreamGraph& graph, Node node);

// Whether input 0 has steps, and no other input depends on the sequence.
bool HasStepsOnlyInFirstInput(const StreamGraph& graph, const Node& node);

// Returns a list of integers that is an attribute or a constant input. It is empty if the node has
// neither, and nullopt if the input is no constant.
std::optional<Shape> ListOf(const StreamGraph& graph, const Node& node, const char* attribute,
                            int input);

// Returns where time is among the `count` axes that a node lists, if it is. The list is its
// attribute "axes" or this input.
std::optional<size_t> PlaceOfTime(const StreamGraph& graph, const Node& node, int input,
                                  size_t count);

}  // namespace ragtime::streaming

#endif  // RAGTIME_ENGINE_STREAMING_RULES_H_
