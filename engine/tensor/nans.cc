#include "engine/tensor/nans.h"

#include <algorithm>
#include <limits>

#include "base/status.h"

namespace ragtime {
namespace {

// `Bits` is a signed integer as wide as the float.
template <typename Bits, Bits kInfinity>
absl::StatusOr<Tensor> Replace(Tensor tensor, Allocator& memory,
                               const std::shared_ptr<MemoryBudget>& budget) {
  constexpr Bits kPlain = kInfinity | kInfinity >> 1;
  // The distance from a float's magnitude up to infinity, which is negative only for a NaN.
  const auto headroom = [](Bits bits) {
    return static_cast<Bits>(kInfinity - (bits & std::numeric_limits<Bits>::max()));
  };
  const Bits* from = tensor.data<Bits>();
  const int64_t count = tensor.size();
  Bits signs = 0;
#pragma omp simd reduction(| : signs)
  for (int64_t i = 0; i < count; ++i) signs |= headroom(from[i]);
  if (signs >= 0) return tensor;

  RAGTIME_ASSIGN_OR_RETURN(Tensor copy,
                           Tensor::Allocate(tensor.dtype(), tensor.shape(), memory, budget));
  std::transform(from, from + count, copy.mutable_data<Bits>(),
                 [&](Bits bits) { return headroom(bits) < 0 ? kPlain : bits; });
  return copy;
}

}  // namespace

absl::StatusOr<Tensor> WithPlainNans(Tensor tensor, Allocator& memory,
                                     const std::shared_ptr<MemoryBudget>& budget) {
  switch (tensor.dtype()) {
    case DType::kFloat16:
      return Replace<int16_t, 0x7C00>(std::move(tensor), memory, budget);
    case DType::kBfloat16:
      return Replace<int16_t, 0x7F80>(std::move(tensor), memory, budget);
    case DType::kFloat32:
      return Replace<int32_t, 0x7F80'0000>(std::move(tensor), memory, budget);
    case DType::kFloat64:
      return Replace<int64_t, 0x7FF0'0000'0000'0000>(std::move(tensor), memory, budget);
    default:
      return tensor;
  }
}

}  // namespace ragtime
