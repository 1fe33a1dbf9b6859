// Integrated gradients (Sundararajan, Taly and Yan, 2017): the mean of the gradient along the line
// from zeros to the input, times the input.

#ifndef RAGTIME_ENGINE_GRADIENTS_INTEGRATION_H_
#define RAGTIME_ENGINE_GRADIENTS_INTEGRATION_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"

namespace ragtime {

// Takes the mean by the midpoint rule. Each point is an item of a model from AddGradient.
class Integration {
 public:
  explicit Integration(int64_t points) : points_(points) {}

  // Each sequence has this many items. The first is the baseline, which gives only its value.
  int64_t items_per_sequence() const { return points_ + 1; }

  // Appends the items for one sequence. All of them explain the same `element`.
  void AddItems(const Item& sequence, const Tensor& element, std::vector<Item>& items) const;
  // Takes the scores of one sequence's items.
  absl::StatusOr<Tensor> Mean(absl::Span<const Tensor> scores) const;

 private:
  int64_t points_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GRADIENTS_INTEGRATION_H_
