#ifndef RAGTIME_ENGINE_TENSOR_BUFFER_H_
#define RAGTIME_ENGINE_TENSOR_BUFFER_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/budget.h"

namespace ragtime {

// The memory behind one or more tensors. It holds their charges to budgets until it is freed.
class Buffer {
 public:
  static constexpr int64_t kAlignment = 64;
  static constexpr int64_t kLeastMapped = 16 << 20;  // The allocator maps such a block afresh.

  // Charges the budget, and then allocates uninitialised memory from the heap.
  static absl::StatusOr<std::shared_ptr<Buffer>> Allocate(
      int64_t bytes, const std::shared_ptr<MemoryBudget>& budget = nullptr);
  // Takes over bytes that were read from a file or the wire, without copying them.
  static std::shared_ptr<Buffer> Adopt(std::string bytes);

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  // Null if the memory is a device's.
  std::byte* data() const { return data_; }
  void Hold(std::vector<Charge> charges) { charges_ = std::move(charges); }

 protected:
  Buffer() = default;

  std::byte* data_ = nullptr;

 private:
  std::vector<Charge> charges_;
};

// Where buffers come from. Thread-safe.
class Allocator {
 public:
  virtual ~Allocator() = default;
  virtual absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes) = 0;
};

inline constexpr int64_t kHugePage = 2 << 20;

// Asks the kernel to back a range with huge pages. It asks only for the pages that lie wholly
// within the range, so that no memory outside the range becomes resident.
void AskForHugePages(void* start, size_t bytes);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_BUFFER_H_
