#include "kernels/opencl/softmax.h"

#include "base/status.h"

namespace ragtime::opencl {

absl::Status Softmax::Run(Stream& stream) const {
  constexpr int kThreads = Stream::kFewThreads;
  Table table;
  int64_t lines = 0;
  int64_t elements = 0;
  for (const auto& [axis, input_offset] : items) {
    table.AddRow(SoftmaxRow{table.Int(lines), table.Int(input_offset), table.Int(elements),
                            table.Int(axis.length), table.Int(axis.inner)});
    lines += axis.outer * axis.inner;
    elements += axis.outer * axis.length * axis.inner;
  }
  const Program program = {Program::Source::kSoftmax, storage,
                           fmt::format("-D THREADS={}", kThreads)};
  return stream.Launch({program, "softmax", kThreads}, lines * kThreads, table, input,
                       takes_logarithm, output);
}

}  // namespace ragtime::opencl
