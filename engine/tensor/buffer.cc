#include "engine/tensor/buffer.h"

#include <sys/mman.h>

#include <memory>
#include <new>

#include "base/status.h"

namespace ragtime {
namespace {

class HeapBuffer : public Buffer {
 public:
  HeapBuffer(int64_t bytes, Charge charge) : charge_(std::move(charge)) {
    data_ =
        static_cast<std::byte*>(operator new (bytes, std::align_val_t{kAlignment}, std::nothrow));
  }
  ~HeapBuffer() override { operator delete (data_, std::align_val_t{kAlignment}); }

 private:
  const Charge charge_;
};

class StringBuffer : public Buffer {
 public:
  explicit StringBuffer(std::string bytes) : bytes_(std::move(bytes)) {
    // A short string lies within this object. If that misaligns it, it moves to the heap.
    if (reinterpret_cast<uintptr_t>(bytes_.data()) % alignof(int64_t) != 0) {
      bytes_.reserve(sizeof(std::string));
    }
    data_ = reinterpret_cast<std::byte*>(bytes_.data());
  }

 private:
  std::string bytes_;
};

}  // namespace

void AskForHugePages(void* start, size_t bytes) {
  if (std::align(kHugePage, kHugePage, start, bytes) == nullptr) return;
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

absl::StatusOr<std::shared_ptr<Buffer>> Buffer::Allocate(
    int64_t bytes, const std::shared_ptr<MemoryBudget>& budget) {
  RAGTIME_ASSIGN_OR_RETURN(Charge charge, Charge::Make(budget, bytes));
  auto buffer = std::make_shared<HeapBuffer>(bytes, std::move(charge));
  if (buffer->data() == nullptr) return Exhausted("out of memory for {} bytes", bytes);
  // With small pages, its page faults would take longer than most nodes do.
  if (bytes >= kLeastMapped) AskForHugePages(buffer->data(), bytes);
  return buffer;
}

std::shared_ptr<Buffer> Buffer::Adopt(std::string bytes) {
  return std::make_shared<StringBuffer>(std::move(bytes));
}

}  // namespace ragtime
