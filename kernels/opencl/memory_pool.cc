#include "kernels/opencl/memory_pool.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/status.h"
#include "kernels/tiling.h"

namespace ragtime::opencl {
namespace {

constexpr int64_t kLeastBytes = 256;
constexpr int64_t kMostIdleBytes = int64_t{2} << 30;

// Four sizes to each doubling let minibatches of other lengths use the same buffers.
int64_t UsualSize(int64_t bytes) {
  return kernels::RoundUp(bytes, static_cast<int64_t>(std::bit_floor<uint64_t>(bytes) / 4));
}

}  // namespace

MemoryPool::MemoryPool(Owned<cl_context> context, const DeviceInfo& device, int64_t limit)
    : context_(std::move(context)), device_(device), limit_(std::min(limit, device.memory_bytes)) {}

absl::StatusOr<Memory> MemoryPool::Allocate(int64_t bytes, cl_command_queue queue,
                                            std::optional<Storage> texels) {
  if (bytes > device_.buffer_bytes) {
    return Exhausted("{} bytes are more than the {} that one buffer of the OpenCL device holds",
                     bytes, device_.buffer_bytes);
  }
  bytes = std::max(bytes, kLeastBytes);
  if (queue != nullptr) bytes = std::min(UsualSize(bytes), device_.buffer_bytes);
  Request request = {bytes};
  if (texels) request = ImageOf(bytes, *texels).value_or(request);

  const absl::MutexLock lock(&mutex_);
  Allocation allocation;
  const auto fitting = idle_.lower_bound({queue, request.texels, request.bytes});
  if (fitting != idle_.end() && fitting->first <= Key(queue, request.texels, 2 * request.bytes)) {
    allocation = std::move(idle_.extract(fitting).mapped());
    idle_bytes_ -= allocation.bytes;
  } else {
    RAGTIME_ASSIGN_OR_RETURN(allocation, Create(request));
  }
  busy_bytes_ += allocation.bytes;
  return Memory(new Allocation(std::move(allocation)),
                [pool = shared_from_this(), queue](Allocation* returned) {
                  const std::unique_ptr<Allocation> owned(returned);
                  pool->TakeBack(std::move(*owned), queue);
                });
}

int64_t MemoryPool::bytes_held() const {
  const absl::MutexLock lock(&mutex_);
  return busy_bytes_ + idle_bytes_;
}

// The image is about as high as it is wide, so its last row wastes little.
std::optional<MemoryPool::Request> MemoryPool::ImageOf(int64_t bytes, Storage texels) const {
  if (!device_.has_images()) return std::nullopt;
  const int64_t texel_bytes = kQuad * ElementBytes(texels);
  const int64_t count = kernels::CeilDiv(bytes, texel_bytes);
  const uint64_t side = std::bit_ceil(static_cast<uint64_t>(std::ceil(std::sqrt(count))));
  const auto width =
      static_cast<int64_t>(std::min(side, std::bit_floor<uint64_t>(device_.image_width)));
  const int64_t height = kernels::CeilDiv(count, width);
  bytes = width * height * texel_bytes;
  if (height > device_.image_height || bytes > device_.buffer_bytes) return std::nullopt;
  return Request{bytes, texels, width, height};
}

absl::StatusOr<Allocation> MemoryPool::Create(const Request& request) {
  const int64_t bytes = request.bytes;
  if (busy_bytes_ + bytes > limit_) {
    return Exhausted(
        "the OpenCL device is out of memory: {} bytes are needed, and {} of {} are in use", bytes,
        busy_bytes_, limit_);
  }
  while (busy_bytes_ + idle_bytes_ + bytes > limit_ || idle_bytes_ > kMostIdleBytes) {
    const auto largest =
        std::ranges::max_element(idle_, {}, [](const auto& entry) { return entry.second.bytes; });
    idle_bytes_ -= idle_.extract(largest).mapped().bytes;
  }

  cl_int code = CL_SUCCESS;
  Owned<cl_mem> handle;
  if (request.texels) {
    // Every device that has images has these two formats.
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    if (request.texels == Storage::kHalves) format.image_channel_data_type = CL_HALF_FLOAT;
    const cl_image_desc sizes = {.image_type = CL_MEM_OBJECT_IMAGE2D,
                                 .image_width = static_cast<size_t>(request.width),
                                 .image_height = static_cast<size_t>(request.height)};
    handle.reset(Cl().CreateImage(context(), CL_MEM_READ_WRITE, &format, &sizes, nullptr, &code));
  } else {
    handle.reset(Cl().CreateBuffer(context(), CL_MEM_READ_WRITE, bytes, nullptr, &code));
  }
  RAGTIME_RETURN_IF_ERROR(Check(code, request.texels ? "create an image" : "create a buffer"));
  return Allocation{std::move(handle), bytes, request.texels};
}

void MemoryPool::TakeBack(Allocation allocation, cl_command_queue queue) {
  const absl::MutexLock lock(&mutex_);
  busy_bytes_ -= allocation.bytes;
  if (queue == nullptr) return;
  idle_bytes_ += allocation.bytes;
  const Key key = {queue, allocation.texels, allocation.bytes};
  idle_.emplace(key, std::move(allocation));
}

}  // namespace ragtime::opencl
