#include "engine/operators/shape/transposing.h"

#include <algorithm>
#include <numeric>

#include "engine/framework/axes.h"
#include "engine/operators/shape/copying.h"
#include "kernels/f32/transpose.h"

namespace ragtime {

void TransposeInto(Parallel& parallel, const Tensor& from, Ints order, Tensor& to) {
  const Strides reads = Permuted(DenseStrides(from.shape()), order);
  const bool has_colours = ElementBytes(from.dtype()) == 1 && from.rank() > 2 &&
                           from.shape()[1] == 3 && ChannelsLastOrder(from.rank()) == order;
  if (!has_colours) {
    CopyStrided(parallel, to.shape(), ElementBytes(to.dtype()), from.data(), reads,
                to.mutable_data(), DenseStrides(to.shape()));
    return;
  }
  const int64_t pixels = CountElements(from.shape(), 2);
  parallel.For(from.shape()[0], pixels, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      kernels::InterleaveColours(from.data<uint8_t>() + image * 3 * pixels, pixels,
                                 to.mutable_data<uint8_t>() + image * 3 * pixels);
    }
  });
}

Shape ChannelsLastOrder(int rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace ragtime
