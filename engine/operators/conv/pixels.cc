#include "engine/operators/conv/pixels.h"

#include <algorithm>
#include <cstdlib>

#include "base/status.h"
#include "engine/tensor/strides.h"
#include "kernels/f32/patches.h"

namespace ragtime::ops {
namespace {

// Whether the output of `next`, and its residual if it has one, start where those of `item` end.
bool AreAdjacent(OpContext& item, OpContext& next) {
  if (!next.output().Follows(item.output())) return false;
  return !next.has_input(kResidual) || next.input(kResidual).Follows(item.input(kResidual));
}

// Whether adding the residual takes broadcasting, which the kernels cannot do.
bool NeedsBroadcast(OpContext& item, const ItemGeometry& geometry) {
  return !Epilogue::Matches(item, CountElements(geometry.sums));
}

int64_t CountRows(const Shape& sums) { return CountElements(sums, 0, sums.size() - 1); }

// Makes one matrix of items[0], which `first` describes, and of the items after it, for as long as
// they are adjacent in memory and need no broadcast.
Pixels JoinLeadingItems(absl::Span<OpContext> items, const ItemGeometry& first,
                        const Epilogue& epilogue,
                        absl::FunctionRef<ItemGeometry(const Tensor& x)> geometry_of) {
  Pixels pixels = {.parts = {},
                   .dtype = items[0].output().dtype(),
                   .output = items[0].output().mutable_data(),
                   .residual = Epilogue::Residual(items[0]),
                   .activation = epilogue.Activation(items[0])};
  pixels.Add(items[0], first.windows, CountRows(first.sums));
  for (size_t i = 1; i < items.size() && AreAdjacent(items[i - 1], items[i]); ++i) {
    const ItemGeometry geometry = geometry_of(items[i].input(kX));
    if (NeedsBroadcast(items[i], geometry)) break;
    pixels.Add(items[i], geometry.windows, CountRows(geometry.sums));
  }
  return pixels;
}

// Computes one item's sums into a scratch tensor, and then applies the residual and activation.
absl::Status ComputeThenBroadcast(OpContext& item, const ItemGeometry& geometry,
                                  const Epilogue& epilogue,
                                  absl::FunctionRef<absl::Status(Pixels&)> compute) {
  RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, item.Allocate(DType::kFloat32, geometry.sums));
  Pixels pixels = {.parts = {}, .dtype = scratch.dtype(), .output = scratch.mutable_data()};
  pixels.Add(item, geometry.windows, CountRows(geometry.sums));
  if (pixels.rows() > 0) RAGTIME_RETURN_IF_ERROR(compute(pixels));
  epilogue.Apply(item, scratch);
  return absl::OkStatus();
}

}  // namespace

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

ItemGeometry ItemGeometry::OfMatMul(const Tensor& x, int64_t columns) {
  ItemGeometry geometry = {.sums = x.shape(), .windows = {}};
  geometry.sums.back() = columns;
  geometry.windows.x.input = CountRows(geometry.sums);
  geometry.windows.x.output = geometry.windows.x.input;
  return geometry;
}

absl::Status ForEachPixels(absl::Span<OpContext> items, const Epilogue& epilogue,
                           absl::FunctionRef<ItemGeometry(const Tensor& x)> geometry_of,
                           absl::FunctionRef<absl::Status(Pixels&)> compute) {
  while (!items.empty()) {
    const ItemGeometry first = geometry_of(items[0].input(kX));
    if (NeedsBroadcast(items[0], first)) {
      RAGTIME_RETURN_IF_ERROR(ComputeThenBroadcast(items[0], first, epilogue, compute));
      items.remove_prefix(1);
      continue;
    }
    Pixels pixels = JoinLeadingItems(items, first, epilogue, geometry_of);
    items.remove_prefix(pixels.parts.size());
    if (pixels.rows() > 0) RAGTIME_RETURN_IF_ERROR(compute(pixels));
  }
  return absl::OkStatus();
}

}  // namespace ragtime::ops
