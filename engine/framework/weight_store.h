#ifndef RAGTIME_ENGINE_FRAMEWORK_WEIGHT_STORE_H_
#define RAGTIME_ENGINE_FRAMEWORK_WEIGHT_STORE_H_

#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// Holds one model's prepared weights, side by side in huge pages. It is not thread-safe: one thread
// uses it during a load.
class WeightStore {
 public:
  // A key is the tensors that were prepared, and a name for the format that they were given.
  using Key = std::pair<std::vector<const Tensor*>, std::string>;

  explicit WeightStore(int64_t capacity) : arena_(capacity) {}

  // Allocates a tensor and has it filled, once for each key: layers that share their weights share
  // the prepared ones too.
  absl::StatusOr<Tensor> Prepare(const Key& key, DType dtype, Shape shape,
                                 absl::FunctionRef<void(Tensor&)> fill);

  // Shares a tensor in the same way, but `make` allocates it, perhaps on a device.
  absl::StatusOr<Tensor> Share(const Key& key, absl::FunctionRef<absl::StatusOr<Tensor>()> make);

  int64_t bytes() const { return bytes_; }

 private:
  Arena arena_;
  std::map<Key, Tensor> prepared_;
  int64_t bytes_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_WEIGHT_STORE_H_
