// Makes the nodes of an FP16 or BF16 model compute in FP32.

#ifndef RAGTIME_ENGINE_LOWERING_WIDEN_H_
#define RAGTIME_ENGINE_LOWERING_WIDEN_H_

#include <map>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/graph/graph.h"

namespace ragtime {

// Gives each FP16 or BF16 value an FP32 version. Nodes read and write the FP32 versions, so a
// result is rounded only where the file casts it or returns it.
class Widener {
 public:
  // Adds a node to the graph, and infers the types of its outputs.
  using Emit = absl::FunctionRef<absl::Status(Node)>;

  explicit Widener(Graph& graph) : graph_(graph) {}

  // Emits the node with FP32 inputs and outputs, and the Casts that connect those to the original
  // values. Nodes must come in topological order.
  absl::Status Widen(const Node& node, Emit emit);

  // Whether it has emitted any Casts. Most of those end up without a reader.
  bool added_casts() const { return !fp32_versions_.empty(); }

 private:
  DType TypeOf(ValueId id) const;
  DType OriginalTypeOfOutput(const Node& node, size_t output) const;
  ValueId AddFp32Version(ValueId half);
  Node CastNode(const std::string& name, ValueId from, ValueId to, DType dtype) const;

  Graph& graph_;
  std::map<ValueId, ValueId> fp32_versions_;  // The key is the FP16 or BF16 value.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_WIDEN_H_
