// Applying one operator outside a run: to what is known at load, or to constants.

#ifndef RAGTIME_ENGINE_FRAMEWORK_EVALUATE_H_
#define RAGTIME_ENGINE_FRAMEWORK_EVALUATE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/framework/operator.h"

namespace ragtime {

// All that can be told about the outputs. Each size that is unknown gets a symbol of its own. The
// inputs' layouts must not clash.
absl::StatusOr<ValueInfoList> InferValueInfos(const Operator& op, ValueInfos in, int output_count,
                                              Symbols& symbols);

// The outputs' types and shapes for inputs that are at hand. All have ranks.
absl::StatusOr<ValueInfoList> InferShapes(const Operator& op, TensorRefs inputs, int output_count);

// Whether there is anything for Compute to fill.
bool NeedsComputing(absl::Span<const Tensor> outputs);

// Computes on the calling thread. Fails with RESOURCE_EXHAUSTED rather than take over `most_bytes`.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Operator& op, TensorRefs inputs,
                                             int output_count, int64_t most_bytes);

// The value itself, if `info` gives all its elements.
std::optional<Tensor> TensorFromSymbolicValues(const ValueInfo& info);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_EVALUATE_H_
