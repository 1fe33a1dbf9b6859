#include "engine/tensor/padding.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "engine/tensor/half.h"
#include "engine/tensor/strides.h"

namespace ragtime {

absl::StatusOr<Tensor> PaddingScalar(DType dtype, double value) {
  const auto refusal = [&] {
    return Invalid("{} cannot hold the padding value {}", DTypeName(dtype), value);
  };
  if (!kComputable.Has(dtype)) {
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
                 std::byte* to) {
  const int64_t bytes = padding.byte_size();
  Shape slot(padded.begin(), padded.end());
  Strides strides = DenseStrides(padded);
  const int64_t slot_stride = strides[batch_axis];
  slot.erase(slot.begin() + batch_axis);
  strides.erase(strides.begin() + batch_axis);
  for (const Tensor& item : items) {
    if (item.shape() != slot)
      CopyStrided(slot, bytes, padding.data(), Strides(slot.size()), to, strides);
    CopyStrided(item.shape(), bytes, item.data(), DenseStrides(item.shape()), to, strides);
    to += slot_stride * bytes;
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
