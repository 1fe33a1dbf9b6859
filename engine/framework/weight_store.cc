#include "engine/framework/weight_store.h"

#include "base/status.h"

namespace ragtime {

absl::StatusOr<Tensor> WeightStore::Prepare(const Key& key, DType dtype, Shape shape,
                                            absl::FunctionRef<void(Tensor&)> fill) {
  return Share(key, [&] {
    absl::StatusOr<Tensor> tensor = Tensor::Allocate(dtype, std::move(shape), arena_);
    if (tensor.ok()) fill(*tensor);
    return tensor;
  });
}

absl::StatusOr<Tensor> WeightStore::Share(const Key& key,
                                          absl::FunctionRef<absl::StatusOr<Tensor>()> make) {
  Tensor& tensor = prepared_[key];
  if (!tensor.present()) {
    RAGTIME_ASSIGN_OR_RETURN(tensor, make());
    bytes_ += tensor.byte_size();
  }
  return tensor;
}

}  // namespace ragtime
