#include "engine/operators/conv/banded_block.h"

#include <algorithm>
#include <cstring>

#include "engine/framework/fused.h"
#include "kernels/tiling.h"

namespace ragtime::ops {
namespace {

constexpr int64_t kBandBytes = 192 << 10;

const Shape& ShapeOf(const NodeReader& node, int weights) {
  return node.input(weights).constant->shape();
}

}  // namespace

// One thread's scratch space.
struct BandedBlock::Room {
  std::byte* expanded;
  std::byte* convolved;
  uint32_t* scratch;
  // The input lines whose expansion it holds. Lines are numbered consecutively across all the
  // images.
  int64_t begin = 0, end = 0;
};

BandedBlock::BandedBlock(NodeReader& node, int expansion_weights, int projection_weights)
    : isa_(node.isa()),
      kernel_(ShapeOf(node, kWeights).begin() + 2, ShapeOf(node, kWeights).end()),
      expands_(node.has_input(expansion_weights)),
      projects_(node.has_input(projection_weights)),
      channels_(node.Int("group", 1)),
      inputs_(expands_ ? ShapeOf(node, expansion_weights)[1] : channels_),
      outputs_(projects_ ? ShapeOf(node, projection_weights)[0] : channels_),
      geometry_(node, Geometry::kConv) {}

absl::Status BandedBlock::Infer(ValueInfos in, absl::Span<ValueInfo> out) const {
  RAGTIME_ASSIGN_OR_RETURN(
      out[0].shape, geometry_.OutputShape(in[kX].shape, Dims(kernel_.begin(), kernel_.end())));
  if (DefinitelyUnequal(in[kX].shape.back(), inputs_)) {
    return Invalid("its input has {} channels, but its weights take {}",
                   in[kX].shape.back().number(), inputs_);
  }
  out[0].shape.back() = outputs_;
  return absl::OkStatus();
}

Dim BandedBlock::MultiplyAdds(ValueInfos in, ValueInfos out) const {
  const Dim per_output = CountElements(kernel_) + (projects_ ? outputs_ : 0);
  return NumElements(in[kX].shape) * (expands_ ? channels_ : 0) +
         NumElements(DimSpan(out[0].shape).first(3)) * channels_ * per_output;
}

absl::Status BandedBlock::Compute(OpContext& context) const {
  const Tensor& input = context.input(kX);
  const kernels::Windows windows = geometry_.Resolve(input.shape(), kernel_);
  const kernels::WindowAxis &y = windows.y, &x = windows.x;
  const int64_t pixel_bytes = channels_ * ElementBytes(input.dtype());
  const int64_t band = std::clamp<int64_t>(
      kBandBytes / pixel_bytes / std::max(x.input * y.stride, x.output), 1, y.output);
  const int64_t input_lines = std::min(y.input, y.At(band - 1, y.kernel - 1) - y.At(0, 0) + 1);
  kernels::Windows largest = windows;
  largest.y.output = band;
  const auto words_for = [](int64_t bytes) {
    return kernels::RoundUp(kernels::CeilDiv(bytes, sizeof(uint32_t)), kernels::kCacheLineFloats);
  };
  const int64_t convolved_at = words_for(expands_ ? input_lines * x.input * pixel_bytes : 0);
  const int64_t scratch_at =
      convolved_at + words_for(projects_ ? band * x.output * pixel_bytes : 0);
  const int64_t size =
      scratch_at + kernels::RoundUp(ScratchSize(largest), kernels::kCacheLineFloats);

  const int64_t lines = input.shape()[0] * y.output;
  const int64_t depths = (expands_ ? inputs_ : 0) + (projects_ ? outputs_ : 0);
  const int64_t cost = x.output * channels_ * (1 + depths / Parallel::kMultiplyAddsPerElement);
  // Each cut repeats the expansion of the lines beside it.
  const Parallel::Split split = context.parallel().Divide(lines, cost, /*parts_per_thread=*/1);
  RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, context.Allocate(DType::kUint32, {split.threads, size}));
  context.parallel().For(split, [&](int thread, int64_t begin, int64_t end) {
    uint32_t* own = scratch.mutable_data<uint32_t>() + thread * size;
    Room room = {reinterpret_cast<std::byte*>(own),
                 reinterpret_cast<std::byte*>(own + convolved_at), own + scratch_at};
    for (int64_t line = begin; line < end;) {
      const int64_t count = std::min({band, end - line, y.output - line % y.output});
      RunBand(context, windows, line, count, room);
      line += count;
    }
  });
  return absl::OkStatus();
}

void BandedBlock::RunBand(OpContext& context, kernels::Windows windows, int64_t line, int64_t count,
                          Room& room) const {
  // The band is an image of its own, which has padding only where the whole one does.
  kernels::WindowAxis& y = windows.y;
  const auto [image, first] = std::div(line, y.output);
  const int64_t top = std::clamp<int64_t>(y.At(first, 0), 0, y.input);
  const int64_t bottom =
      std::clamp<int64_t>(y.At(first + count - 1, y.kernel - 1) + 1, top, y.input);
  const Tensor& x = context.input(kX);
  const std::byte* input = ExpandLines(x, image * y.input + top, image * y.input + bottom, room);
  y = {bottom - top, count, y.kernel, y.stride, y.dilation, top - y.At(first, 0)};

  const int64_t pixel = line * windows.x.output;
  if (!projects_) {
    std::byte* to = context.output().mutable_data() + pixel * channels_ * ElementBytes(x.dtype());
    Convolve(input, windows, to, room.scratch);
    return;
  }
  Convolve(input, windows, room.convolved, room.scratch);
  Project(room.convolved, pixel, count * windows.x.output, context, room.scratch);
}

// Returns the expansion of the input lines from `begin` to `end`. Lines that are already held are
// moved, and not computed again.
const std::byte* BandedBlock::ExpandLines(const Tensor& x, int64_t begin, int64_t end,
                                          Room& room) const {
  const int64_t width = x.shape()[2], bytes_of_channel = width * ElementBytes(x.dtype());
  const int64_t size = bytes_of_channel * channels_;
  if (!expands_) return x.data() + begin * size;
  const int64_t kept = std::max<int64_t>(room.end - begin, 0);
  if (kept > 0 && begin > room.begin)
    std::memmove(room.expanded, room.expanded + (begin - room.begin) * size, kept * size);
  Expand(x.data() + (begin + kept) * bytes_of_channel * inputs_, (end - begin - kept) * width,
         room.expanded + kept * size, room.scratch);
  room.begin = begin;
  room.end = end;
  return room.expanded;
}

}  // namespace ragtime::ops
