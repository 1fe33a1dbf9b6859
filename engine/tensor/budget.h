// Accounting for memory. Bytes are charged to a budget before they are allocated.

#ifndef RAGTIME_ENGINE_TENSOR_BUDGET_H_
#define RAGTIME_ENGINE_TENSOR_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace ragtime {

// Returns RESOURCE_EXHAUSTED, marked as a lack of memory. The mark lets the server tell such a
// failure, which a second attempt may avoid, from the other limits.
absl::Status OutOfMemory(const std::string& message);
bool IsOutOfMemory(const absl::Status& status);

// The bytes that one request, or one model's weights, may hold at a time. The server has a subclass
// that draws on the memory of the whole process. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(int64_t limit) : limit_(limit) {}
  virtual ~MemoryBudget() = default;

  int64_t used() const { return used_; }

  // Marks the request as cancelled, so that a long computation, such as a Loop, can stop early.
  void Abandon() { abandoned_ = true; }
  bool abandoned() const { return abandoned_; }

 protected:
  friend class Charge;

  // Take fails with OutOfMemory.
  virtual absl::Status Take(int64_t bytes);
  virtual void GiveBack(int64_t bytes) { used_ -= bytes; }

 private:
  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
  std::atomic<bool> abandoned_ = false;
};

// Holds bytes of a budget until it is destroyed. A null budget has no limit.
class Charge {
 public:
  static absl::StatusOr<Charge> Make(std::shared_ptr<MemoryBudget> budget, int64_t bytes);

  // Makes a charge of no bytes.
  explicit Charge(std::shared_ptr<MemoryBudget> budget) : budget_(std::move(budget)) {}
  Charge(Charge&&) = default;
  Charge& operator=(Charge&&) = delete;
  ~Charge() {
    if (budget_ != nullptr) budget_->GiveBack(bytes_);
  }

  // If this fails, the charge stays as it was. Shrinking never fails.
  absl::Status Resize(int64_t bytes);

 private:
  std::shared_ptr<MemoryBudget> budget_;
  int64_t bytes_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_BUDGET_H_
