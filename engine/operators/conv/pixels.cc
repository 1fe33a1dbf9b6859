#include "engine/operators/conv/pixels.h"

#include <algorithm>
#include <cstdlib>

#include "base/status.h"
#include "engine/tensor/strides.h"
#include "kernels/f32/patches.h"

namespace ragtime::ops {

void Pixels::Add(OpContext& context, const kernels::Windows& windows, int64_t count) {
  const int64_t lines_before = parts.empty() ? 0 : lines();
  parts.push_back({&context, context.input(0), windows, rows(), rows() + count,
                   lines_before + count / windows.x.output});
}

void Pixels::ForEachPart(int64_t begin, int64_t end,
                         absl::FunctionRef<void(const Part&, int64_t, int64_t)> visit) const {
  for (auto part = std::ranges::upper_bound(parts, begin, {}, &Part::end); begin < end;
       begin = part++->end) {
    visit(*part, begin, std::min(end, part->end));
  }
}

void Pixels::ForEachBand(int64_t begin, int64_t end,
                         absl::FunctionRef<void(const Band&)> visit) const {
  while (begin < end) {
    const auto part = std::ranges::upper_bound(parts, begin, {}, &Part::lines_end);
    const kernels::Windows& windows = part->windows;
    const int64_t before = part == parts.begin() ? 0 : std::prev(part)->lines_end;
    const auto [image, first] = std::div(begin - before, windows.y.output);
    const int64_t count = std::min(windows.y.output - first, end - begin);
    visit({*part, image * windows.input_pixels(), part->begin + image * windows.output_pixels(),
           first, first + count});
    begin += count;
  }
}

absl::Status Pixels::RepeatChannels(int64_t times) {
  if (times == 1) return absl::OkStatus();
  for (Part& part : parts) {
    const Tensor once = part.x.Reshaped({part.x.size(), 1});
    RAGTIME_ASSIGN_OR_RETURN(part.x, part.context->Allocate(once.dtype(), {once.size(), times}));
    CopyBroadcast(once, part.x);
  }
  return absl::OkStatus();
}

void Pixels::Gather(const Part& part, int64_t begin, int64_t group, int64_t groups,
                    const void* padding, kernels::Matrix<std::byte> patches) {
  const int64_t pixel = part.x.shape().back() * ElementBytes(part.x.dtype());
  const int64_t bytes = pixel / groups;
  kernels::GatherPatches(part.windows, {part.x.data() + group * bytes, 0, bytes, pixel},
                         static_cast<const std::byte*>(padding), begin - part.begin, patches);
}

}  // namespace ragtime::ops
