#include "engine/tensor/padding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/status.h"
#include "engine/tensor/half.h"
#include "engine/tensor/small_types.h"
#include "engine/tensor/strides.h"

namespace ragtime {
namespace {

// Fills `to` with copies of a scalar, starting at byte `offset` of the first copy.
void RepeatScalar(const Tensor& scalar, int64_t offset, absl::Span<std::byte> to) {
  const int64_t bytes = scalar.byte_size();
  size_t done = std::min<size_t>(bytes, to.size());
  for (size_t i = 0; i < done; ++i) to[i] = scalar.data()[(offset + i) % bytes];
  for (; done < to.size(); done *= 2) {
    std::memcpy(&to[done], to.data(), std::min(done, to.size() - done));
  }
}

// A part of a padded tensor that is contiguous in one item, followed by the padding after it.
struct PaddedRun {
  int64_t first;          // The index of its first element in the padded tensor.
  int64_t size;           // In elements, with the padding.
  int64_t real_size;      // Without the padding.
  const std::byte* real;  // The item's elements.
};

// Returns the run that holds one element of the padded tensor.
PaddedRun FindRun(absl::Span<const Tensor> items, Ints padded, int batch_axis, int64_t element) {
  const Tensor& item = items[element / CountElements(padded, batch_axis + 1) % std::ssize(items)];
  const auto item_size = [&](int axis) { return item.shape()[axis - (axis > batch_axis ? 1 : 0)]; };

  // The run spans the last axes, up to the first that has padding.
  int axis = static_cast<int>(padded.size()) - 1;
  PaddedRun run = {.size = 1, .real_size = 1};
  for (; axis > batch_axis && run.real_size == run.size; --axis) {
    run.size *= padded[axis];
    run.real_size *= item_size(axis);
  }
  int64_t outer = element / run.size;
  run.first = outer * run.size;

  // The other axes say where it lies in the item, if it is not all padding.
  int64_t source = 0;
  for (int64_t stride = run.real_size; axis >= 0; outer /= padded[axis--]) {
    if (axis == batch_axis) continue;
    const int64_t index = outer % padded[axis];
    if (index >= item_size(axis)) return {run.first, run.size, 0, nullptr};
    source += index * stride;
    stride *= item_size(axis);
  }
  run.real = item.data() + source * ElementBytes(item.dtype());
  return run;
}

}  // namespace

absl::StatusOr<Tensor> PaddingScalar(DType dtype, double value) {
  const auto refusal = [&] {
    return Invalid("{} cannot hold the padding value {}", DTypeName(dtype), value);
  };
  if (dtype == DType::kString) {
    if (value != 0) return refusal();
    return Tensor(dtype, {}, Buffer::Adopt(std::string(ElementBytes(dtype), '\0')));
  }
  if (kSmallTypes.Has(dtype))
    return Tensor::FromBytes(dtype, {}, std::string(1, static_cast<char>(SmallByte(dtype, value))));
  if (kHalves.Has(dtype)) {
    if (std::isfinite(value) && std::abs(value) > LargestHalf(dtype)) return refusal();
    const uint16_t bits = HalfBits(dtype, value);
    return Tensor::FromBytes(dtype, {}, {reinterpret_cast<const char*>(&bits), sizeof(bits)});
  }
  Tensor scalar = Dispatch<kComputable>(
      dtype, [&]<typename T>(T) { return Tensor::Of<T>({}, {Convert<T>(value)}); });
  const double held = scalar.DoubleAt(0);
  if (kFloats.Has(dtype) ? std::isfinite(held) != std::isfinite(value) : held != value) {
    return refusal();
  }
  return scalar;
}

absl::StatusOr<Shape> PaddedShape(absl::Span<const Tensor> items) {
  Shape padded = items[0].shape();
  for (const Tensor& item : items) {
    if (item.rank() != items[0].rank()) {
      return Invalid("shapes {} and {} differ in rank, so they cannot share a padded tensor",
                     ToString(items[0].shape()), ToString(item.shape()));
    }
    for (int i = 0; i < item.rank(); ++i) padded[i] = std::max(padded[i], item.shape()[i]);
  }
  padded.insert(padded.begin(), std::ssize(items));
  RAGTIME_RETURN_IF_ERROR(CheckShape(padded));
  return padded;
}

void WritePadded(absl::Span<const Tensor> items, Ints padded, int batch_axis, const Tensor& padding,
                 int64_t offset, absl::Span<std::byte> to) {
  const int64_t bytes = padding.byte_size();
  while (!to.empty()) {
    const PaddedRun run = FindRun(items, padded, batch_axis, offset / bytes);
    const int64_t skipped = offset - run.first * bytes;
    const int64_t count = std::min(std::ssize(to), run.size * bytes - skipped);
    const int64_t real = std::clamp<int64_t>(run.real_size * bytes - skipped, 0, count);
    if (real > 0) std::memcpy(to.data(), run.real + skipped, real);
    RepeatScalar(padding, skipped + real, to.subspan(real, count - real));
    to.remove_prefix(count);
    offset += count;
  }
}

void WriteMask(absl::Span<const Tensor> items, int axis, int64_t longest, DType dtype,
               std::byte* to) {
  const Tensor one = *PaddingScalar(dtype, 1);
  const int64_t bytes = one.byte_size();
  for (const Tensor& item : items) {
    const int64_t length = item.shape()[axis];
    CopyStrided({length}, bytes, one.data(), {0}, to, {1});
    to = std::fill_n(to + length * bytes, (longest - length) * bytes, std::byte{0});
  }
}

absl::Status CheckLength(int64_t length, int64_t steps) {
  if (length >= 0 && length <= steps) return absl::OkStatus();
  return Invalid("length {} is not from 0 to the {} steps", length, steps);
}

absl::Status CheckLengths(const Tensor& lengths, int64_t steps) {
  for (int64_t i = 0, count = lengths.size(); i < count; ++i) {
    const absl::Status status = CheckLength(lengths.IntAt(i), steps);
    if (!status.ok()) return Within(fmt::format("sequence {}", i), status);
  }
  return absl::OkStatus();
}

}  // namespace ragtime
