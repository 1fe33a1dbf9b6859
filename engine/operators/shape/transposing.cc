#include "engine/operators/shape/transposing.h"

#include <algorithm>
#include <numeric>

#include "engine/framework/axes.h"
#include "engine/tensor/strides.h"
#include "kernels/f32/transpose.h"

namespace ragtime {

namespace {

// Copies in the order of the output, unless that would make short runs, as an image's three colours
// would.
void CopyInRuns(const Tensor& from, Ints order, Tensor& to) {
  constexpr int64_t kShortRun = 8;
  const bool scatters =
      to.rank() > 0 && to.shape().back() < std::min(kShortRun, from.shape().back());
  const Strides reads = DenseStrides(from.shape()), writes = DenseStrides(to.shape());
  CopyStrided(scatters ? from.shape() : to.shape(), ElementBytes(to.dtype()), from.data(),
              scatters ? reads : Permuted(reads, order), to.mutable_data(),
              scatters ? Permuted(writes, InverseOrder(order)) : writes);
}

}  // namespace

void TransposeInto(const Tensor& from, Ints order, Tensor& to) {
  // If the last axes only rotate, as from NCHW to NHWC, the work is a stack of matrix transposes.
  int64_t kept = 0;
  while (kept < from.rank() && order[kept] == kept) ++kept;
  Shape rotated(from.rank());
  std::iota(rotated.begin(), rotated.end(), 0);
  if (kept < from.rank())
    std::rotate(rotated.begin() + kept, rotated.begin() + order[kept], rotated.end());
  if (kept == from.rank() || rotated != order) {
    CopyInRuns(from, order, to);
    return;
  }
  const int64_t rows = CountElements(from.shape(), kept, order[kept]);
  const int64_t columns = CountElements(from.shape(), order[kept]);
  const bool has_colours = kInt8Types.Has(from.dtype()) && rows == 3;
  if (from.dtype() != DType::kFloat32 && !has_colours) {
    CopyInRuns(from, order, to);
    return;
  }
  for (int64_t at = 0, size = from.size(); at < size; at += rows * columns) {
    if (has_colours) {
      kernels::InterleaveColours(from.data<uint8_t>() + at, columns,
                                 to.mutable_data<uint8_t>() + at);
    } else {
      kernels::CopyTransposed({from.data<float>() + at, rows, columns},
                              {to.mutable_data<float>() + at, columns, rows});
    }
  }
}

Shape ChannelsLastOrder(int rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace ragtime
