// The budgets through which the engine draws on the server's MemoryPool.

#ifndef RAGTIME_SERVER_MEMORY_BUDGETS_H_
#define RAGTIME_SERVER_MEMORY_BUDGETS_H_

#include <atomic>
#include <memory>

#include "engine/tensor/budget.h"
#include "server/memory/pool.h"

namespace ragtime {

// Pays for the tensors of one attempt at a request. A compute thread must never wait, so a charge
// fails if the pool has no room. The request can then wait for more, and start again.
class TensorBudget : public MemoryBudget {
 public:
  explicit TensorBudget(std::shared_ptr<MemoryPool::Reservation> reservation)
      : MemoryBudget(INT64_MAX), reservation_(std::move(reservation)) {}

  // Returns how much the attempt would have held had its last charge not failed, or 0 if none did.
  int64_t wanted() const { return wanted_; }

 private:
  absl::Status Take(int64_t bytes) override;
  void GiveBack(int64_t bytes) override;

  const std::shared_ptr<MemoryPool::Reservation> reservation_;
  std::atomic<int64_t> wanted_ = 0;
};

// Pays for the prefix cache, up to a limit, from the room that the pool has to spare.
class CacheBudget : public MemoryBudget {
 public:
  CacheBudget(MemoryPool& pool, int64_t limit)
      : MemoryBudget(limit), reservation_(pool, MemoryPool::Reservation::For::kCache) {}

 private:
  absl::Status Take(int64_t bytes) override;
  void GiveBack(int64_t bytes) override;

  MemoryPool::Reservation reservation_;
};

// Pays for the weights of all models. A charge waits until requests have made room for it.
class LoadBudget : public MemoryBudget {
 public:
  explicit LoadBudget(MemoryPool& pool)
      : MemoryBudget(INT64_MAX), reservation_(pool, MemoryPool::Reservation::For::kWeights) {}

 private:
  absl::Status Take(int64_t bytes) override;
  void GiveBack(int64_t bytes) override;

  absl::Mutex taking_;  // A reservation can wait for one need at a time.
  MemoryPool::Reservation reservation_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_MEMORY_BUDGETS_H_
