#include "kernels/opencl/layer_norm.h"

#include "base/status.h"

namespace ragtime::opencl {

absl::Status LayerNorm::Run(Stream& stream) const {
  constexpr int kThreads = Stream::kFewThreads;
  Table table;
  int64_t vectors = 0;
  int64_t end_of_previous = -1;
  for (const Item& item : items) {
    if (item.input_offset != end_of_previous) {
      table.AddRow(VectorsRow{table.Int(vectors), table.Int(item.input_offset)});
    }
    vectors += item.vectors;
    end_of_previous = item.input_offset + item.vectors * length;
  }
  const Program program = {Program::Source::kLayerNorm, storage,
                           fmt::format("-D THREADS={}", kThreads)};
  return stream.Launch({program, "layer_norm", kThreads}, vectors * kThreads, table, length, input,
                       scale, bias, epsilon, output);
}

}  // namespace ragtime::opencl
