// Turns the graph of an exported decoder into that of one step of one sequence.
//
// Only the exporters' names for inputs and outputs are known here, and no architecture.

#ifndef RAGTIME_ENGINE_DECODER_STEP_GRAPH_H_
#define RAGTIME_ENGINE_DECODER_STEP_GRAPH_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"

namespace ragtime {

// Whether the graph takes the keys and values of earlier tokens.
bool IsDecoder(const Graph& graph);

// The inputs of a step's graph, in their order. Its outputs are the logits, and then the next value
// of each of `pasts`.
struct StepInputs {
  static constexpr size_t kFixedCount = 4;

  ValueId ids;            // INT64 [1, tokens]
  ValueId past_length;    // These three are INT64 [1].
  ValueId wanted_rows;    // How many of the last tokens get logits.
  ValueId source_length;  // The length of the encoder's output.
  std::vector<ValueId> pasts;
  std::vector<ValueId> cross_pasts;
  ValueId encoder_states = kNoValue;

  bool is_merged = false;  // Whether the file has another branch for a sequence's first step.
};

// Makes the graph compute its masks and positions from those inputs, with a batch of one.
absl::StatusOr<StepInputs> MakeStepGraph(Graph& graph);

// Does the same for the first step of a merged decoder, but makes the outputs the values of the
// `cross_pasts`.
absl::StatusOr<StepInputs> MakeCrossGraph(Graph& graph);

// Collects new nodes, in order.
class NodeWriter {
 public:
  explicit NodeWriter(Graph& graph) : graph_(graph) {}

  // Returns the node's output, which is a new value unless one is given.
  ValueId operator()(std::string op, std::vector<ValueId> inputs, Attributes attributes = {},
                     ValueId output = kNoValue);
  ValueId List(const Shape& values);
  // Returns the number of the step's tokens, as a list of one.
  ValueId CountTokens(ValueId ids);

  void Keep(Node node) { nodes_.push_back(std::move(node)); }
  // Makes them the graph's nodes.
  void Finish() { graph_.nodes = std::move(nodes_); }

 private:
  Graph& graph_;
  std::vector<Node> nodes_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_DECODER_STEP_GRAPH_H_
