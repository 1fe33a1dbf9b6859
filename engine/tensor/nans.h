#ifndef RAGTIME_ENGINE_TENSOR_NANS_H_
#define RAGTIME_ENGINE_TENSOR_NANS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// When two NaNs meet, the CPU keeps the sign and payload of one. Which one depends on the registers
// that the compiler chose for a tile, and so on the other items of the minibatch. This returns
// `tensor` itself if it has no NaN. Otherwise it returns a copy in which each NaN is the canonical
// one: positive, quiet, and with no payload.
absl::StatusOr<Tensor> WithPlainNans(Tensor tensor, Allocator& memory,
                                     const std::shared_ptr<MemoryBudget>& budget);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_NANS_H_
