#include "kernels/opencl/array.h"

#include "base/status.h"

namespace ragtime::opencl {

constexpr int64_t kFloatBytes = ElementBytes(Storage::kFloats);

absl::Status Upload(Stream& stream, Storage storage, absl::Span<const HostFloats> pieces,
                    const Memory& to) {
  int64_t count = 0;
  for (const HostFloats& piece : pieces) count += piece.count;
  Memory floats = to;
  if (storage == Storage::kHalves) {
    RAGTIME_ASSIGN_OR_RETURN(floats, stream.Allocate(count * kFloatBytes));
  }
  for (int64_t done = 0; const HostFloats& piece : pieces) {
    RAGTIME_RETURN_IF_ERROR(
        stream.Write(piece.data, piece.count * kFloatBytes, floats, done * kFloatBytes));
    done += piece.count;
  }
  if (storage == Storage::kFloats) return absl::OkStatus();
  return stream.Launch({{Program::Source::kConvert, storage}, "from_floats"}, count, count, floats,
                       to);
}

absl::Status Download(Stream& stream, Storage storage, const Memory& from,
                      absl::Span<const Range> ranges, float* to) {
  Memory floats = from;
  if (storage == Storage::kHalves) {
    int64_t end = 0;
    for (const auto& [first, count] : ranges) end = std::max(end, first + count);
    RAGTIME_ASSIGN_OR_RETURN(floats, stream.Allocate(end * kFloatBytes));
    RAGTIME_RETURN_IF_ERROR(
        stream.Launch({{Program::Source::kConvert, storage}, "to_floats"}, end, end, from, floats));
  }
  for (const auto& [first, count] : ranges) {
    RAGTIME_RETURN_IF_ERROR(stream.Read(floats, first * kFloatBytes, count * kFloatBytes, to));
    to += count;
  }
  return absl::OkStatus();
}

}  // namespace ragtime::opencl
