#ifndef RAGTIME_ENGINE_SPARSE_NONZEROS_H_
#define RAGTIME_ENGINE_SPARSE_NONZEROS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/model/reduction.h"

namespace ragtime {

// Returns the elements of one item's result that are not zero, in row-major order, or else their
// INT64 indices, which leave out the batch axis. The caller's padding has none.
absl::StatusOr<Tensor> FindNonzeros(const Tensor& result, std::optional<int> batch_axis,
                                    const RealSteps& real, Reduction::Part part, Allocator& memory,
                                    const std::shared_ptr<MemoryBudget>& budget);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SPARSE_NONZEROS_H_
