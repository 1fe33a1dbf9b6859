#ifndef RAGTIME_ENGINE_FRAMEWORK_HEAP_TRIMMER_H_
#define RAGTIME_ENGINE_FRAMEWORK_HEAP_TRIMMER_H_

#include <malloc.h>

#include <cstdint>

#include "engine/tensor/tensor.h"

namespace ragtime {

// Gives the heap's free memory back to the system while a load frees constants. It would otherwise
// stay resident beside their new forms: prepared weights do not come from the heap, and glibc does
// not reuse an aligned block for another of the same size.
class HeapTrimmer {
 public:
  // Call this just before the constant is freed.
  void WillFree(const Tensor& constant) {
    constexpr int64_t kMostFreeBytes = 32 << 20;
    if (freed_bytes_ >= kMostFreeBytes) {
      malloc_trim(0);
      freed_bytes_ = 0;
    }
    // A deferred constant has passed through the heap too, a block at a time.
    freed_bytes_ += constant.byte_size();
  }

 private:
  int64_t freed_bytes_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_HEAP_TRIMMER_H_
