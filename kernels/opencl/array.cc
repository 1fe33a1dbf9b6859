#include "kernels/opencl/array.h"

#include "base/status.h"
#include "halide/narrow.h"
#include "halide/widen.h"
#include "kernels/opencl/generated.h"

namespace ragtime::opencl {

constexpr int64_t kFloatBytes = ElementBytes(Storage::kFloats);

absl::Status Upload(Device& device, Storage storage, absl::Span<const HostFloats> pieces,
                    const Memory& to) {
  int64_t count = 0;
  for (const HostFloats& piece : pieces) count += piece.count;
  Memory floats = to;
  if (storage == Storage::kHalves) {
    RAGTIME_ASSIGN_OR_RETURN(floats, device.pool().Allocate(count * kFloatBytes));
  }
  for (int64_t done = 0; const HostFloats& piece : pieces) {
    RAGTIME_RETURN_IF_ERROR(
        device.Write(piece.data, piece.count * kFloatBytes, floats, done * kFloatBytes));
    done += piece.count;
  }
  if (storage == Storage::kFloats) return absl::OkStatus();
  return Launch(device, narrow, Flat(floats), DeviceView(to, {{count}}));
}

absl::Status Download(Device& device, Storage storage, const Memory& from,
                      absl::Span<const Range> ranges, float* to) {
  Memory floats = from;
  if (storage == Storage::kHalves) {
    int64_t end = 0;
    for (const auto& [first, count] : ranges) end = std::max(end, first + count);
    RAGTIME_ASSIGN_OR_RETURN(floats, device.pool().Allocate(end * kFloatBytes));
    RAGTIME_RETURN_IF_ERROR(Launch(device, widen, Flat(from), DeviceView(floats, {{end}})));
  }
  for (const auto& [first, count] : ranges) {
    RAGTIME_RETURN_IF_ERROR(device.Read(floats, first * kFloatBytes, count * kFloatBytes, to));
    to += count;
  }
  return absl::OkStatus();
}

}  // namespace ragtime::opencl
