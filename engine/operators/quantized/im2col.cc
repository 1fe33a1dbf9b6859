#include "engine/operators/quantized/im2col.h"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/tiling.h"

namespace ragtime::ops {
namespace {

// Whether each output pixel reads exactly the input pixel of the same index.
bool IsPointwise(const kernels::Windows& windows) {
  return std::ranges::all_of(
      std::array{windows.z, windows.y, windows.x}, [](const kernels::WindowAxis& axis) {
        return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
      });
}

int64_t PixelBytes(const Tensor& x) { return x.shape().back() * ElementBytes(x.dtype()); }

}  // namespace

Im2col::Im2col(const Filters& filters, const Pixels& pixels, int64_t words)
    : pixels_(pixels),
      groups_(filters.groups),
      taps_(filters.taps()),
      pixel_bytes_(PixelBytes(pixels.parts[0].x)),
      group_bytes_(pixel_bytes_ / groups_),
      patch_stride_(kernels::RoundUp(taps_ * group_bytes_, words * sizeof(uint32_t))) {}

kernels::Matrix<const std::byte> Im2col::Patches(const Block& block, const Pixels::Part& part,
                                                 int64_t begin, int64_t end,
                                                 FillPadding fill_padding) const {
  if (!IsPointwise(part.windows)) return Gather(block, part, begin, end, fill_padding);
  const std::byte* first =
      part.x.data() + (begin - part.begin) * pixel_bytes_ + block.group * group_bytes_;
  return {first, end - begin, group_bytes_, pixel_bytes_};
}

kernels::Matrix<const std::byte> Im2col::Gather(const Block& block, const Pixels::Part& part,
                                                int64_t begin, int64_t end,
                                                FillPadding fill_padding) const {
  const kernels::Matrix<std::byte> patches = {block.patches + (begin - block.first) * patch_stride_,
                                              end - begin, taps_ * group_bytes_, patch_stride_};
  std::vector<std::byte> padding(group_bytes_);
  fill_padding(absl::MakeSpan(padding));
  Pixels::Gather(part, begin, block.group, groups_, padding.data(), patches);
  return {patches.data, patches.rows, patches.columns, patch_stride_};
}

const std::byte* Im2col::BlockInPlace(const Block& block) const {
  if (groups_ != 1 || pixel_bytes_ != patch_stride_) return nullptr;
  const std::byte* start = nullptr;
  const Tensor* previous = nullptr;
  bool in_place = true;
  const auto visit = [&](const Pixels::Part& part, int64_t begin, int64_t /*end*/) {
    if (previous == nullptr) start = part.x.data() + (begin - part.begin) * pixel_bytes_;
    const bool is_adjacent = previous == nullptr || part.x.Follows(*previous);
    in_place = in_place && is_adjacent && IsPointwise(part.windows);
    previous = &part.x;
  };
  pixels_.ForEachPart(block.first, block.end(), visit);
  return in_place ? start : nullptr;
}

}  // namespace ragtime::ops
