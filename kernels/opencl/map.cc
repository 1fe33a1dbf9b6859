#include "kernels/opencl/map.h"

#include "base/status.h"
#include "halide/map_floats.h"
#include "halide/map_halves.h"
#include "kernels/opencl/fields.h"
#include "kernels/opencl/generated.h"

namespace ragtime::opencl {

absl::Status Map::Run(Device& device) const {
  size_t rank = 1;
  for (const Item& item : items) rank = std::max(rank, item.axes.size());
  std::vector<int64_t> table;
  int64_t elements = 0;
  for (const Item& item : items) {
    table.insert(table.end(), {elements, item.offset_of_a, item.offset_of_b});
    int64_t count = 1;
    for (size_t i = 0; i < rank; ++i) {
      const Axis axis = i < item.axes.size() ? item.axes[i] : Axis{1, 0, 0};
      table.insert(table.end(), {axis.size, axis.stride_of_a, axis.stride_of_b});
      count *= axis.size;
    }
    elements += count;
  }
  RAGTIME_ASSIGN_OR_RETURN(const Memory fields, UploadTable(device, table));
  const auto width = static_cast<int64_t>(kMapFields + rank * kAxisFields);
  // The kernel reads the first element of what is left out.
  return Launch(device, storage == Storage::kHalves ? map_halves : map_floats,
                DeviceView(fields, {{width}, {std::ssize(items), width}}), Flat(a), b != nullptr,
                Flat(b != nullptr ? b : a), static_cast<int>(function), columns,
                static_cast<int>(activation.function), activation.alpha, activation.beta,
                Flat(slopes != nullptr ? slopes : a), DeviceView(output, {{elements}}));
}

}  // namespace ragtime::opencl
