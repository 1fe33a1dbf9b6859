#ifndef RAGTIME_ENGINE_ONNX_COPIES_H_
#define RAGTIME_ENGINE_ONNX_COPIES_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/framework/deferred.h"

namespace ragtime {

// Finds the weights that a model's files store more than once. Exporters write a tied embedding a
// second time, transposed, and may give each branch of an If its own copy of a weight.
class CopyFinder {
 public:
  explicit CopyFinder(WeightBudget budget) : budget_(std::move(budget)) {}

  // Takes a tensor that DeferRead made. Returns an earlier one that equals it, or the transpose of
  // an earlier one, or else the tensor itself.
  absl::StatusOr<Tensor> Original(const Tensor& weights);

 private:
  absl::StatusOr<std::string> Sample(const Tensor& weights) const;
  absl::StatusOr<bool> AreEqual(const Tensor& a, const Tensor& b) const;

  const WeightBudget budget_;
  std::map<std::string, std::vector<Tensor>> originals_;  // The key is their sample.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_COPIES_H_
