#include "kernels/opencl/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/status.h"
#include "kernels/tiling.h"

namespace ragtime::opencl {
namespace {

constexpr int64_t kLeastBytes = 256;
constexpr int64_t kMostBytes = std::numeric_limits<int32_t>::max();  // Kernels count in 32 bits.
constexpr int64_t kMostIdleBytes = int64_t{2} << 30;

// Four sizes to each doubling let minibatches of other lengths use the same buffers.
int64_t UsualSize(int64_t bytes) {
  return kernels::RoundUp(bytes, static_cast<int64_t>(std::bit_floor<uint64_t>(bytes) / 4));
}

}  // namespace

BufferPool::BufferPool(Owned<cl_context> context, int64_t limit, int64_t most_in_buffer)
    : context_(std::move(context)),
      limit_(limit),
      most_in_buffer_(std::min(most_in_buffer, kMostBytes)) {}

absl::StatusOr<Memory> BufferPool::Allocate(int64_t bytes, cl_command_queue queue) {
  if (bytes > most_in_buffer_) {
    return Exhausted("{} bytes are more than the {} that one buffer of the OpenCL device holds",
                     bytes, most_in_buffer_);
  }
  bytes = std::max(bytes, kLeastBytes);
  if (queue != nullptr) bytes = std::min(UsualSize(bytes), most_in_buffer_);

  const absl::MutexLock lock(&mutex_);
  Owned<cl_mem> buffer;
  const auto fitting = idle_.lower_bound({queue, bytes});
  if (fitting != idle_.end() && fitting->first <= std::pair(queue, 2 * bytes)) {
    bytes = fitting->first.second;
    buffer = std::move(idle_.extract(fitting).mapped());
    idle_bytes_ -= bytes;
  } else {
    RAGTIME_ASSIGN_OR_RETURN(buffer, Create(bytes));
  }
  busy_bytes_ += bytes;
  return Memory(buffer.release(), [pool = shared_from_this(), bytes, queue](cl_mem returned) {
    pool->TakeBack(Owned<cl_mem>(returned), bytes, queue);
  });
}

int64_t BufferPool::bytes_held() const {
  const absl::MutexLock lock(&mutex_);
  return busy_bytes_ + idle_bytes_;
}

absl::StatusOr<Owned<cl_mem>> BufferPool::Create(int64_t bytes) {
  if (busy_bytes_ + bytes > limit_) {
    return Exhausted(
        "the OpenCL device is out of memory: {} bytes are needed, and {} of {} are in use", bytes,
        busy_bytes_, limit_);
  }
  while (busy_bytes_ + idle_bytes_ + bytes > limit_ || idle_bytes_ > kMostIdleBytes) {
    const auto largest =
        std::ranges::max_element(idle_, {}, [](const auto& entry) { return entry.first.second; });
    idle_bytes_ -= idle_.extract(largest).key().second;
  }
  cl_int code = CL_SUCCESS;
  Owned<cl_mem> buffer(Cl().CreateBuffer(context(), CL_MEM_READ_WRITE, bytes, nullptr, &code));
  RAGTIME_RETURN_IF_ERROR(Check(code, "create a buffer"));
  return buffer;
}

void BufferPool::TakeBack(Owned<cl_mem> buffer, int64_t bytes, cl_command_queue queue) {
  const absl::MutexLock lock(&mutex_);
  busy_bytes_ -= bytes;
  if (queue == nullptr) return;
  idle_.emplace(std::pair(queue, bytes), std::move(buffer));
  idle_bytes_ += bytes;
}

}  // namespace ragtime::opencl
