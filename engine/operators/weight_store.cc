#include "engine/operators/weight_store.h"

#include "base/status.h"

namespace ragtime {

absl::StatusOr<Tensor> WeightStore::Prepare(const Key& key, DType dtype, Shape shape,
                                            absl::FunctionRef<void(Tensor&)> fill) {
  Tensor& tensor = prepared_[key];
  if (!tensor.present()) {
    RAGTIME_ASSIGN_OR_RETURN(tensor, Tensor::Allocate(dtype, std::move(shape), arena_));
    fill(tensor);
    bytes_ += tensor.byte_size();
  }
  return tensor;
}

}  // namespace ragtime
