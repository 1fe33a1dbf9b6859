#include "kernels/opencl/gather.h"

#include "base/status.h"

namespace ragtime::opencl {

absl::Status Gather::Run(Stream& stream) const {
  Table table;
  std::vector<int32_t> all_indices;
  int64_t elements = 0;
  for (const auto& [axis, input_offset, indices] : items) {
    table.AddRow(GatherRow{table.Int(elements), table.Int(input_offset), table.Int(axis.length),
                           table.Int(axis.inner), table.Int(std::ssize(all_indices)),
                           table.Int(std::ssize(indices))});
    all_indices.insert(all_indices.end(), indices.begin(), indices.end());
    elements += axis.outer * std::ssize(indices) * axis.inner;
  }
  const auto bytes = static_cast<int64_t>(all_indices.size() * sizeof(int32_t));
  RAGTIME_ASSIGN_OR_RETURN(const Memory indices, stream.Allocate(bytes));
  RAGTIME_RETURN_IF_ERROR(stream.Write(all_indices.data(), bytes, indices));
  return stream.Launch({{Program::Source::kGather, storage}, "gather"}, elements, table, elements,
                       input, indices, output);
}

}  // namespace ragtime::opencl
