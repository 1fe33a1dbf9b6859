#include "kernels/opencl/attention.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime::opencl {
namespace {

bool HasAlignedRows(const Attention::Strides& strides) {
  return strides.column == 1 &&
         (strides.offset | strides.batch | strides.head | strides.row) % 4 == 0;
}

bool IsAligned(const Attention::Item& item) {
  return HasAlignedRows(item.queries) && HasAlignedRows(item.keys) && HasAlignedRows(item.values) &&
         HasAlignedRows(item.output);
}

}  // namespace

absl::Status Attention::Run(Stream& stream) const {
  const auto kernel = [&](bool aligned) -> Stream::Kernel {
    std::string definitions = fmt::format("-D FEATURES={} -D VALUE_FEATURES={} -D ALIGNED={:d}",
                                          features, value_features, aligned);
    return {{Program::Source::kAttention, storage, std::move(definitions)}, "attend"};
  };
  // A later minibatch may not be aligned.
  if (items.empty()) RAGTIME_RETURN_IF_ERROR(stream.Launch(kernel(false), 0));

  Table table;
  const auto matrices = [&](const Strides& strides) {
    return Matrices{table.Int(strides.offset), table.Int(strides.batch), table.Int(strides.head),
                    table.Int(strides.row), table.Int(strides.column)};
  };
  int64_t all_queries = 0;
  for (const Item& item : items) {
    table.AddRow(AttentionRow{table.Int(all_queries), table.Int(item.heads),
                              table.Int(item.query_count), table.Int(item.key_count),
                              matrices(item.queries), matrices(item.keys), matrices(item.values),
                              matrices(item.mask), matrices(item.output)});
    all_queries += item.batch * item.heads * item.query_count;
  }
  const bool aligned =
      features % 4 == 0 && value_features % 4 == 0 && std::ranges::all_of(items, IsAligned);
  return stream.Launch(kernel(aligned), all_queries, table, all_queries, queries, keys, values,
                       mask, scale, zero_nan_weights, zero_masked_rows, output);
}

}  // namespace ragtime::opencl
