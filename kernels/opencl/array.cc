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

absl::Status DownloadSummaries(Stream& stream, Storage storage, const Memory& from,
                               absl::Span<const Summary> summaries, float* to) {
  Table table;
  int64_t elements = 0;
  for (const auto& [offset, axis, steps, takes_mean] : summaries) {
    table.AddRow(SummaryRow{table.Int(elements), table.Int(offset + steps.first * axis.inner),
                            table.Int(axis.length * axis.inner), table.Int(steps.count),
                            table.Int(axis.inner), takes_mean ? 1 : 0});
    elements += axis.outer * axis.inner;
  }
  RAGTIME_ASSIGN_OR_RETURN(const Memory floats, stream.Allocate(elements * kFloatBytes));
  RAGTIME_RETURN_IF_ERROR(stream.Launch({{Program::Source::kSummarize, storage}, "summarize"},
                                        elements, table, elements, from, floats));
  return stream.Read(floats, 0, elements * kFloatBytes, to);
}

absl::Status Reformat(Stream& stream, Storage storage, const Memory& from,
                      absl::Span<const Range> ranges, const Memory& to) {
  Table table;
  int64_t quads = 0;
  for (const auto& [first, count] : ranges) {
    table.AddRow(VectorsRow{table.Int(quads), table.Int(first)});
    quads += count / kQuad;
  }
  const Program program = {
      .source = Program::Source::kReformat, .storage = storage, .takes_images = true};
  return stream.Launch({program, "reformat"}, quads, table, quads, Stream::Source{from},
                       Stream::Sink{to});
}

}  // namespace ragtime::opencl
