#include "kernels/opencl/map.h"

#include <algorithm>

namespace ragtime::opencl {

absl::Status Map::Run(Stream& stream) const {
  size_t rank = 1;
  for (const Item& item : items) rank = std::max(rank, item.axes.size());
  Table table;
  int64_t elements = 0;
  for (const Item& item : items) {
    table.AddRow(
        MapRow{table.Int(elements), table.Int(item.offset_of_a), table.Int(item.offset_of_b)});
    int64_t count = 1;
    for (size_t i = 0; i < rank; ++i) {
      const Axis axis = i < item.axes.size() ? item.axes[i] : Axis{1, 0, 0};
      table.ExtendRow(
          MapAxis{table.Int(axis.size), table.Int(axis.stride_of_a), table.Int(axis.stride_of_b)});
      count *= axis.size;
    }
    elements += count;
  }
  return stream.Launch({{Program::Source::kMap, storage}, "map"}, elements, table, elements, rank,
                       a, b, static_cast<int>(function), ArgumentFor(activation), slopes, columns,
                       output);
}

}  // namespace ragtime::opencl
