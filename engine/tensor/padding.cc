#include "engine/tensor/padding.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "engine/tensor/strides.h"

namespace ragtime {

absl::StatusOr<Tensor> PaddingScalar(DType dtype, double value) {
  if (!kComputable.Has(dtype)) {
    if (value != 0) return Unsupported("{} can be padded only with 0", DTypeName(dtype));
    return Tensor::FromBytes(dtype, {}, std::string(ElementBytes(dtype), '\0'));
  }
  Tensor scalar = Dispatch<kComputable>(
      dtype, [&]<typename T>(T) { return Tensor::Of<T>({}, {Convert<T>(value)}); });
  const double held = scalar.DoubleAt(0);
  if (kFloats.Has(dtype) ? std::isfinite(held) != std::isfinite(value) : held != value) {
    return Invalid("{} cannot hold the padding value {}", DTypeName(dtype), value);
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

void WritePadded(absl::Span<const Tensor> items, Ints padded, const Tensor& padding,
                 std::byte* to) {
  const int64_t element_bytes = padding.byte_size();
  const int64_t slot = CountElements(padded, 1);
  const Strides strides = DenseStrides(padded.subspan(1));
  for (const Tensor& item : items) {
    if (item.size() < slot) CopyStrided({slot}, element_bytes, padding.data(), {0}, to, {1});
    CopyStrided(item.shape(), element_bytes, item.data(), DenseStrides(item.shape()), to, strides);
    to += slot * element_bytes;
  }
}

void WriteMask(absl::Span<const Tensor> items, int axis, int64_t longest, std::byte* to) {
  for (const Tensor& item : items) {
    const int64_t length = item.shape()[axis];
    to = std::fill_n(to, length, std::byte{1});
    to = std::fill_n(to, longest - length, std::byte{0});
  }
}

}  // namespace ragtime
