#ifndef RAGTIME_ENGINE_TENSOR_NANS_H_
#define RAGTIME_ENGINE_TENSOR_NANS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// When two NaNs meet, the CPU keeps the sign and payload of one. Which one depends on the registers
// that the compiler chose for a tile, and so on an item's company. This returns `tensor` itself if
// it has no NaN, and else a copy in which each is the positive, quiet one with no payload.
absl::StatusOr<Tensor> WithPlainNans(Tensor tensor, const std::shared_ptr<MemoryBudget>& budget);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_NANS_H_
