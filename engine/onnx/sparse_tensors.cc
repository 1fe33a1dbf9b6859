// TensorImporter::ImportSparse.

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "engine/onnx/tensors.h"
#include "ragtime/onnx/model.pb.h"

namespace ragtime {
namespace {

// Replaces the indices, which are positions or coordinates, with the row-major position of each
// value. ONNX requires those to ascend.
absl::Status TurnIntoPositions(const Shape& shape, int64_t count, Tensor& indices) {
  const int64_t rank = std::ssize(shape);
  const bool are_flat = indices.shape() == Shape{count};
  if (indices.dtype() != DType::kInt64 || (!are_flat && indices.shape() != Shape{count, rank}) ||
      rank == 0) {
    return Invalid("its indices are {} {}, but must be INT64 [{}] or [{}, {}]",
                   DTypeName(indices.dtype()), ToString(indices.shape()), count, count, rank);
  }
  const Shape sizes = are_flat ? Shape{CountElements(shape)} : shape;
  auto* positions = indices.mutable_data<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    const Ints own(positions + i * sizes.size(), sizes.size());
    int64_t position = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (own[axis] < 0 || own[axis] >= sizes[axis])
        return Invalid("its index {} is outside the shape {}", ToString(own), ToString(shape));
      position = position * sizes[axis] + own[axis];
    }
    if (i > 0 && position <= positions[i - 1])
      return Invalid("its indices do not ascend at {}", ToString(own));
    positions[i] = position;
  }
  indices = indices.Reshaped({count});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> TensorImporter::ImportSparse(onnx::SparseTensorProto& proto) {
  if (proto.values().data_type() == onnx::TensorProto::STRING)
    return Unsupported("a sparse tensor cannot hold strings");
  Shape shape(proto.dims().begin(), proto.dims().end());
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));
  RAGTIME_ASSIGN_OR_RETURN(const Tensor values, ImportWithData(*proto.mutable_values()));
  Tensor positions = Tensor::Of<int64_t>({0}, {});
  if (values.size() > 0) {
    RAGTIME_ASSIGN_OR_RETURN(positions, ImportWithData(*proto.mutable_indices()));
    RAGTIME_RETURN_IF_ERROR(TurnIntoPositions(shape, values.size(), positions));
  }

  const auto read = [values, positions](int64_t offset, absl::Span<std::byte> to) {
    std::ranges::fill(to, std::byte{0});
    const int64_t width = ElementBytes(values.dtype());
    const Ints all(positions.data<int64_t>(), positions.size());
    for (const int64_t* position = std::ranges::lower_bound(all, offset / width);
         position != all.end() && *position * width < offset + std::ssize(to); ++position) {
      std::memcpy(&to[*position * width - offset], values.data() + (position - all.begin()) * width,
                  width);
    }
    return absl::OkStatus();
  };
  const Tensor dense =
      DeferRead(values.dtype(), std::move(shape),
                fmt::format("{} at {}", IdentityOf(values), IdentityOf(positions)), read);
  return IsWorthDeferring(dense.dtype(), dense.shape()) ? dense : ReadWhole(dense, budget_);
}

}  // namespace ragtime
