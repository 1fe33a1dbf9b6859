// Applies one operator outside a run, either to the value infos that are known at load or to
// constants.

#ifndef RAGTIME_ENGINE_FRAMEWORK_EVALUATE_H_
#define RAGTIME_ENGINE_FRAMEWORK_EVALUATE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/framework/operator.h"

namespace ragtime {

// Infers all that can be known about the outputs. Each unknown dimension gets a symbol of its own.
// The inputs' minibatch layouts must be compatible.
absl::StatusOr<ValueInfoList> InferValueInfos(const Operator& op, ValueInfos in, int output_count,
                                              Symbols& symbols);

// Infers the outputs' types and shapes from actual input tensors. Every result has a rank.
absl::StatusOr<ValueInfoList> InferShapes(const Operator& op, TensorRefs inputs, int output_count);

// Whether there is anything for Compute to fill.
bool NeedsComputing(absl::Span<const Tensor> outputs);

// Computes on the calling thread. Fails with RESOURCE_EXHAUSTED rather than take over `most_bytes`.
// It also charges `budget`, if there is one, and only that failure counts as IsOutOfMemory.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Operator& op, TensorRefs inputs,
                                             int output_count, int64_t most_bytes,
                                             const std::shared_ptr<MemoryBudget>& budget = nullptr);

// Returns the value as a tensor, if `info` gives all its elements as numbers.
std::optional<Tensor> TensorFromSymbolicValues(const ValueInfo& info);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_EVALUATE_H_
