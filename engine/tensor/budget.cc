#include "engine/tensor/budget.h"

#include "base/status.h"

namespace ragtime {

absl::StatusOr<Charge> Charge::Make(std::shared_ptr<MemoryBudget> budget, int64_t bytes) {
  if (budget != nullptr && (budget->used_ += bytes) > budget->limit_) {
    budget->used_ -= bytes;
    return Exhausted("a tensor of {} bytes would take the request past its limit of {} bytes",
                     bytes, budget->limit_);
  }
  return Charge(std::move(budget), bytes);
}

}  // namespace ragtime
