#include "engine/framework/on_device.h"

#include "base/status.h"
#include "engine/operators/opencl/memory.h"

namespace ragtime {

absl::StatusOr<opencl::Stream*> DeviceStream::Get() {
  if (stream_ == nullptr) {
    RAGTIME_ASSIGN_OR_RETURN(stream_, device_->BorrowStream());
  }
  return stream_.get();
}

absl::StatusOr<std::shared_ptr<Buffer>> DeviceAllocator::Allocate(int64_t bytes) {
  RAGTIME_ASSIGN_OR_RETURN(opencl::Stream* const stream, stream_.Get());
  const auto texels = texels_ ? std::optional(ops::cl::StorageOf(*texels_)) : std::nullopt;
  RAGTIME_ASSIGN_OR_RETURN(opencl::Memory memory, stream->Allocate(bytes, texels));
  return std::make_shared<ops::cl::DeviceBuffer>(std::move(memory));
}

}  // namespace ragtime
