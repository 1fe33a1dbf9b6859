#include "engine/tensor/spare_buffers.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {

class SpareBuffers::Loan : public Buffer {
 public:
  Loan(Spare spare, std::weak_ptr<SpareBuffers> lender)
      : spare_(std::move(spare)), lender_(std::move(lender)) {
    data_ = spare_.buffer->data();
  }

  ~Loan() override {
    const std::shared_ptr<SpareBuffers> lender = lender_.lock();
    if (lender == nullptr) return;
    const absl::MutexLock lock(&lender->mutex_);
    lender->spares_.push_back(std::move(spare_));
  }

 private:
  Spare spare_;
  const std::weak_ptr<SpareBuffers> lender_;
};

absl::StatusOr<std::shared_ptr<Buffer>> SpareBuffers::Allocate(
    int64_t bytes, const std::shared_ptr<MemoryBudget>& budget) {
  std::shared_ptr<Buffer> buffer = TakeOrMakeRoom(bytes);
  if (buffer == nullptr) {
    RAGTIME_ASSIGN_OR_RETURN(buffer, Buffer::Allocate(bytes, budget));
  }
  if (bytes < Buffer::kLeastMapped) return buffer;
  return std::make_shared<Loan>(Spare{std::move(buffer), bytes}, weak_from_this());
}

std::shared_ptr<Buffer> SpareBuffers::TakeOrMakeRoom(int64_t bytes) {
  std::vector<Spare> dropped;  // They are freed after the lock.
  const absl::MutexLock lock(&mutex_);
  if (const auto same = std::ranges::find(spares_, bytes, &Spare::bytes); same != spares_.end()) {
    std::shared_ptr<Buffer> buffer = std::move(same->buffer);
    spares_.erase(same);
    return buffer;
  }
  for (int64_t freed = 0; freed < bytes && !spares_.empty(); freed += dropped.back().bytes) {
    dropped.push_back(std::move(spares_.front()));
    spares_.erase(spares_.begin());
  }
  return nullptr;
}

}  // namespace ragtime
