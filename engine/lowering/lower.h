// Bringing a file's graph down to the operators and the types that have kernels.

#ifndef RAGTIME_ENGINE_LOWERING_LOWER_H_
#define RAGTIME_ENGINE_LOWERING_LOWER_H_

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/framework/target.h"
#include "engine/graph/graph.h"

namespace ragtime {

using Rewriter = absl::FunctionRef<absl::Status(Graph&)>;

// Expands the operators that are defined by others, has nodes compute on FP16 and BF16 values in
// FP32, and plans the subgraphs, after passing each to `rewrite`. Fails with UNIMPLEMENTED, naming
// every operator that Ragtime lacks. The graph is valid afterwards.
absl::Status Lower(Graph& graph, const Target& target, Rewriter rewrite);

// The operators that it expands.
std::vector<std::string_view> LoweredOperators();

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_LOWER_H_
