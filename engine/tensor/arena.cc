#include "engine/tensor/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/base/config.h"
#include "absl/synchronization/mutex.h"
#include "engine/tensor/spare_buffers.h"

namespace ragtime {
namespace {

// AddressSanitizer can check the bounds only of blocks from the heap, so its builds use no regions.
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr bool kHasRegions = false;
#else
constexpr bool kHasRegions = true;
#endif

struct Extent {
  std::byte* begin;
  std::byte* end;
};

}  // namespace

class Arena::Region {
 public:
  explicit Region(int64_t capacity)
      : mapped_bytes_(capacity + kHugePage),
        mapping_(mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (mapping_ == MAP_FAILED) return;
    void* start = mapping_;
    size_t space = mapped_bytes_;
    std::align(kHugePage, capacity, start, space);
    AskForHugePages(start, capacity);
    free_.push_back({static_cast<std::byte*>(start), static_cast<std::byte*>(start) + capacity});
  }
  ~Region() {
    if (mapping_ != MAP_FAILED) munmap(mapping_, mapped_bytes_);
  }

  std::optional<Extent> Take(int64_t bytes) {
    const absl::MutexLock lock(&mutex_);
    const auto gap =
        std::ranges::find_if(free_, [&](Extent e) { return e.end - e.begin >= bytes; });
    if (gap == free_.end()) return std::nullopt;
    const Extent taken = {gap->begin, gap->begin + bytes};
    gap->begin = taken.end;
    if (gap->begin == gap->end) free_.erase(gap);
    return taken;
  }

  void GiveBack(Extent extent) {
    const absl::MutexLock lock(&mutex_);
    auto next = std::ranges::lower_bound(free_, extent.begin, {}, &Extent::begin);
    if (next != free_.end() && next->begin == extent.end) {
      extent.end = next->end;
      next = free_.erase(next);
    }
    if (next != free_.begin() && std::prev(next)->end == extent.begin) {
      std::prev(next)->end = extent.end;
    } else {
      free_.insert(next, extent);
    }
  }

 private:
  const size_t mapped_bytes_;
  void* const mapping_;
  absl::Mutex mutex_;
  std::vector<Extent> free_ ABSL_GUARDED_BY(mutex_);  // Sorted, and never adjacent.
};

class Arena::Block : public Buffer {
 public:
  Block(std::shared_ptr<Region> region, Extent extent)
      : region_(std::move(region)), end_(extent.end) {
    data_ = extent.begin;
  }
  ~Block() override { region_->GiveBack({data_, end_}); }

 private:
  std::shared_ptr<Region> region_;
  std::byte* end_;
};

Arena::Arena(int64_t capacity)
    : region_(kHasRegions && capacity > 0 ? std::make_shared<Region>(capacity) : nullptr) {}

Arena Arena::ChargingHeapTo(std::shared_ptr<MemoryBudget> budget) const {
  Arena arena = *this;
  arena.heap_budget_ = std::move(budget);
  arena.spares_.reset();
  return arena;
}

std::shared_ptr<SpareBuffers> Arena::KeepSpares() {
  auto spares = std::make_shared<SpareBuffers>();
  spares_ = spares;
  return spares;
}

absl::StatusOr<std::shared_ptr<Buffer>> Arena::Allocate(int64_t bytes) {
  const int64_t lines = (std::max<int64_t>(bytes, 1) + Buffer::kAlignment - 1) / Buffer::kAlignment;
  if (region_ != nullptr) {
    if (const std::optional<Extent> extent = region_->Take(lines * Buffer::kAlignment)) {
      return std::make_shared<Block>(region_, *extent);
    }
  }
  if (const auto spares = spares_.lock()) return spares->Allocate(bytes, heap_budget_);
  return Buffer::Allocate(bytes, heap_budget_);
}

}  // namespace ragtime
