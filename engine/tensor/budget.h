// Accounting for the memory that one request's tensors take.

#ifndef RAGTIME_ENGINE_TENSOR_BUDGET_H_
#define RAGTIME_ENGINE_TENSOR_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace ragtime {

// The bytes that one request may hold at a time. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(int64_t limit) : limit_(limit) {}

  int64_t used() const { return used_; }

  // Marks the request as cancelled, so that a long computation, such as a Loop, can stop early.
  void Abandon() { abandoned_ = true; }
  bool abandoned() const { return abandoned_; }

 private:
  friend class Charge;

  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
  std::atomic<bool> abandoned_ = false;
};

// Holds bytes of a budget until it is destroyed.
class Charge {
 public:
  // Fails with RESOURCE_EXHAUSTED. A null budget has no limit.
  static absl::StatusOr<Charge> Make(std::shared_ptr<MemoryBudget> budget, int64_t bytes);

  Charge(Charge&&) = default;
  Charge& operator=(Charge&&) = delete;
  ~Charge() {
    if (budget_ != nullptr) budget_->used_ -= bytes_;
  }

 private:
  Charge(std::shared_ptr<MemoryBudget> budget, int64_t bytes)
      : budget_(std::move(budget)), bytes_(bytes) {}

  std::shared_ptr<MemoryBudget> budget_;
  int64_t bytes_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_BUDGET_H_
