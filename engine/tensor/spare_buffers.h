#ifndef RAGTIME_ENGINE_TENSOR_SPARE_BUFFERS_H_
#define RAGTIME_ENGINE_TENSOR_SPARE_BUFFERS_H_

#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "engine/tensor/buffer.h"

namespace ragtime {

// Keeps the large buffers that one run frees, for its next tensors of the same sizes. The kernel
// would otherwise clear fresh pages for each, which takes as long as a cheap node does.
//
// A spare stays charged to its budget. Before any new buffer is allocated, spares of at least as
// many bytes are freed, so a run's peak is no higher than without them.
//
// It must be owned by a shared_ptr. Thread-safe. Buffers may outlive it.
class SpareBuffers : public std::enable_shared_from_this<SpareBuffers> {
 public:
  // Does what Buffer::Allocate does. Every call must have the same budget.
  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes,
                                                   const std::shared_ptr<MemoryBudget>& budget);

 private:
  class Loan;

  struct Spare {
    std::shared_ptr<Buffer> buffer;
    int64_t bytes;
  };

  // Returns a spare of this size. If there is none, it makes room for a new one and returns null.
  std::shared_ptr<Buffer> TakeOrMakeRoom(int64_t bytes);

  absl::Mutex mutex_;
  std::vector<Spare> spares_ ABSL_GUARDED_BY(mutex_);  // The oldest comes first.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_SPARE_BUFFERS_H_
