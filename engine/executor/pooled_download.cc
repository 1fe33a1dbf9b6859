#include "engine/executor/pooled_download.h"

#include "base/status.h"
#include "engine/executor/step_timer.h"
#include "engine/operators/opencl/memory.h"

namespace ragtime {
namespace {

// Returns the steps that the need takes of the value, or nothing if the host must get all of it.
std::optional<opencl::Range> StepsToPool(const Tensor& value, const Need& need, bool has_doubles) {
  if (need.is_whole() || need.row.axis >= value.rank() || value.size() == 0) return std::nullopt;
  if (need.pooling == Need::kMean && !has_doubles) return std::nullopt;
  const int64_t length = value.shape()[need.row.axis];
  if (need.kind == Need::kEverything) return opencl::Range{0, length};
  const int64_t index = need.row.index < 0 ? need.row.index + length : need.row.index;
  if (index < 0 || index >= length) return std::nullopt;
  return opencl::Range{index, 1};
}

absl::Status DownloadInto(Ragged& results, BatchLayout& layout, const Ragged& values, Arena& arena,
                          DeviceStream& device_stream, absl::Span<const Need> needs) {
  RAGTIME_ASSIGN_OR_RETURN(opencl::Stream* const stream, device_stream.Get());
  const auto steps_of = [&](int item) {
    return StepsToPool(values[item], needs[item], stream->device().info().has_doubles);
  };
  const auto shape_of = [&](int item) {
    Shape shape = values[item].shape();
    if (steps_of(item)) shape[needs[item].row.axis] = 1;
    return shape;
  };
  results = AllocateRagged(layout, DType::kFloat32, shape_of, arena);
  const std::vector<int> items = layout.LiveItems();
  if (items.empty()) return absl::OkStatus();

  std::vector<opencl::Summary> summaries;
  for (const int item : items) {
    const Tensor& value = values[item];
    const int64_t offset = ops::cl::OffsetOf(value);
    if (const std::optional<opencl::Range> steps = steps_of(item)) {
      summaries.push_back({offset, ops::cl::AxisOf(value.shape(), needs[item].row.axis), *steps,
                           needs[item].pooling == Need::kMean});
    } else if (value.size() > 0) {
      summaries.push_back({offset, {1, 1, value.size()}, {0, 1}});
    }
  }
  const Tensor& first = values[items[0]];
  return DownloadSummaries(*stream, ops::cl::StorageOf(first.dtype()), ops::cl::MemoryOf(first),
                           summaries, results[items[0]].mutable_data<float>());
}

}  // namespace

Outputs RunPooledDownload(BatchLayout& layout, const Operands& inputs, Arena& arena,
                          DeviceStream& stream, absl::Span<const Need> needs) {
  Outputs outputs = {Ragged(layout.size())};
  const absl::Status status =
      DownloadInto(outputs[0], layout, *inputs[0].ragged, arena, stream, needs);
  for (const int item : layout.LiveItems()) layout.FailUnlessOk(item, status);
  if (StepTimer* const timer = layout.item(0).timer) timer->Count(layout, inputs, outputs);
  return outputs;
}

}  // namespace ragtime
