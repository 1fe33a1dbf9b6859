#ifndef RAGTIME_ENGINE_TENSOR_ARENA_H_
#define RAGTIME_ENGINE_TENSOR_ARENA_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "engine/tensor/buffer.h"

namespace ragtime {

class SpareBuffers;

// Hands out buffers from one region of huge pages, lowest address first, so that each step of a
// run reuses the memory that the last ones left in the cache. Only the part that was touched is
// resident. What does not fit comes from the heap and goes back to it, so an arena never keeps
// more than its capacity.
//
// Thread-safe. Buffers may outlive the arena.
class Arena final : public Allocator {
 public:
  // With no capacity, every buffer comes from the heap.
  explicit Arena(int64_t capacity = 0);

  // Returns an arena that shares this one's region, and charges `budget` for all that it takes from
  // the heap.
  Arena ChargingHeapTo(std::shared_ptr<MemoryBudget> budget) const;

  // For as long as the result is held, this arena takes from the heap through it. Not thread-safe.
  [[nodiscard]] std::shared_ptr<SpareBuffers> KeepSpares();

  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes) override;

 private:
  class Region;
  class Block;

  std::shared_ptr<Region> region_;
  std::shared_ptr<MemoryBudget> heap_budget_;
  std::weak_ptr<SpareBuffers> spares_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_ARENA_H_
