#include "engine/sparse/sparse_tensor.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "engine/tensor/half.h"

namespace ragtime {
namespace {

// Returns the row-major position of an entry, along the first `axes` axes.
int64_t PositionOf(const SparseTensor& tensor, int64_t entry, size_t axes) {
  int64_t position = 0;
  for (size_t axis = 0; axis < axes; ++axis)
    position =
        position * tensor.shape[axis] + tensor.coordinates[entry * tensor.shape.size() + axis];
  return position;
}

SparseRows RowsOf(Shape shape, const std::vector<int32_t>& bounds,
                  const std::vector<int32_t>& columns, const std::vector<float>& values) {
  shape.back() = 2;
  return {Tensor::Of<int32_t>(shape, bounds), Tensor::Of<int32_t>({std::ssize(columns)}, columns),
          Tensor::Of<float>({std::ssize(values)}, values)};
}

}  // namespace

SparseRows SparseTensor::Compress(const Tensor& dense) {
  std::vector<int32_t> bounds, columns;
  std::vector<float> values;
  const int64_t width = dense.shape().back();
  for (const float *row = dense.data<float>(), *end = row + dense.size(); row < end; row += width) {
    bounds.push_back(static_cast<int32_t>(columns.size()));
    for (int32_t column = 0; column < width; ++column) {
      if (row[column] == 0) continue;
      columns.push_back(column);
      values.push_back(row[column]);
    }
    bounds.push_back(static_cast<int32_t>(columns.size()));
  }
  return RowsOf(dense.shape(), bounds, columns, values);
}

absl::Status SparseTensor::Check() const {
  const int64_t rank = std::ssize(shape);
  if (rank > kMaxRank || std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    return CheckShape(shape);
  if (std::ssize(coordinates) != values.size() * rank) {
    return Invalid("it has {} indices, but {} values in the shape {} take {}", coordinates.size(),
                   values.size(), ToString(shape), values.size() * rank);
  }
  for (int64_t i = 0; i < std::ssize(coordinates); ++i) {
    if (coordinates[i] >= 0 && coordinates[i] < shape[i % rank]) continue;
    return Invalid("value {} has the index {}, which is outside the shape {}", i / rank,
                   ToString(coordinates.subspan(i - i % rank, rank)), ToString(shape));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> SparseTensor::ToDense() const {
  Arena heap;
  const DType dtype = values.dtype();
  RAGTIME_ASSIGN_OR_RETURN(Tensor dense, Tensor::Allocate(dtype, shape, heap));
  std::fill_n(dense.mutable_data(), dense.byte_size(), std::byte{0});
  const auto add_all = [&]<typename T>(T, const auto& add) {
    for (int64_t entry = 0; entry < values.size(); ++entry) {
      T& sum = dense.mutable_data<T>()[PositionOf(*this, entry, shape.size())];
      sum = static_cast<T>(add(sum, values.data<T>()[entry]));
    }
  };
  if (kHalves.Has(dtype)) {
    add_all(uint16_t{}, [&](uint16_t a, uint16_t b) {
      return HalfBits(dtype, HalfValue(dtype, a) + HalfValue(dtype, b));
    });
  } else if (dtype == DType::kBool) {
    add_all(bool{}, std::logical_or());
  } else {
    Dispatch<kNumbers>(dtype, [&]<typename T>(T zero) { add_all(zero, std::plus<Wrapping<T>>()); });
  }
  return dense;
}

absl::StatusOr<SparseRows> SparseTensor::ToRows() const {
  const size_t leading = shape.size() - 1;
  Shape of_bounds = shape;
  of_bounds.back() = 2;
  RAGTIME_RETURN_IF_ERROR(CheckShape(of_bounds));
  struct Entry {
    int32_t row;
    int32_t column;
    float value;
  };
  std::vector<Entry> entries(values.size());
  for (int64_t i = 0; i < values.size(); ++i) {
    entries[i] = {static_cast<int32_t>(PositionOf(*this, i, leading)),
                  static_cast<int32_t>(coordinates[i * shape.size() + leading]),
                  values.data<float>()[i]};
  }
  const auto place = [](const Entry& entry) { return std::pair(entry.row, entry.column); };
  if (!std::ranges::is_sorted(entries, {}, place)) std::ranges::stable_sort(entries, {}, place);

  std::vector<int32_t> bounds(CountElements(of_bounds)), columns;
  std::vector<float> sums;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    int32_t* own = &bounds[2 * int64_t{entry.row}];
    if (i == 0 || entries[i - 1].row != entry.row) own[0] = static_cast<int32_t>(columns.size());
    if (i == 0 || place(entries[i - 1]) != place(entry)) {
      columns.push_back(entry.column);
      sums.push_back(0);
    }
    sums.back() += entry.value;
    own[1] = static_cast<int32_t>(columns.size());
  }
  return RowsOf(shape, bounds, columns, sums);
}

}  // namespace ragtime
