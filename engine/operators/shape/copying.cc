#include "engine/operators/shape/copying.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "engine/tensor/strided_copy.h"

namespace ragtime {
namespace {

// Copying this many bytes takes as long as reading and adding one element.
constexpr int64_t kBytesPerCost = 8;
// A smaller copy is over before another thread could join it.
constexpr int64_t kSharedBytes = 256 << 10;

}  // namespace

// The loop counts elements, since Parallel bounds the iterations between two checkpoints.
void ForBlocks(Parallel& parallel, const Blocks& blocks, int64_t cost,
               absl::FunctionRef<void(int64_t begin, int64_t end)> body) {
  const int64_t each = blocks.elements_in_each();
  parallel.For(blocks.count() * each, cost,
               [&](int64_t begin, int64_t end) { body(begin / each, end / each); });
}

void CopyStrided(Parallel& parallel, Ints shape, int64_t element_bytes, const std::byte* from,
                 Ints from_strides, std::byte* to, Ints to_strides) {
  if (CountElements(shape) * element_bytes < kSharedBytes)
    return CopyStrided(shape, element_bytes, from, from_strides, to, to_strides);
  const StridedCopy copy(shape, element_bytes, from, from_strides, to, to_strides);
  ForBlocks(parallel, copy.blocks(), /*cost=*/0,
            [&](int64_t begin, int64_t end) { copy.Run(begin, end); });
}

void CopyBroadcast(Parallel& parallel, const Tensor& from, Tensor& to) {
  CopyStrided(parallel, to.shape(), ElementBytes(to.dtype()), from.data(),
              BroadcastStrides(from.shape(), to.rank()), to.mutable_data(),
              DenseStrides(to.shape()));
}

void Take(Parallel& parallel, const Tensor& from, int axis, Ints indices, Tensor& to) {
  const int64_t count = std::ssize(indices);
  const int64_t slices = CountElements(from.shape(), 0, axis) * count;
  const int64_t slice_bytes = CountElements(from.shape(), axis + 1) * ElementBytes(from.dtype());
  const int64_t table_bytes = from.shape()[axis] * slice_bytes;
  std::byte* const target = to.mutable_data();

  if (slice_bytes >= kSharedBytes) {
    for (int64_t i = 0; i < slices && parallel.Checkpoint(); ++i) {
      const std::byte* slice =
          from.data() + i / count * table_bytes + indices[i % count] * slice_bytes;
      CopyStrided(parallel, {slice_bytes}, 1, slice, {1}, target + i * slice_bytes, {1});
    }
    return;
  }

  // If `bytes` is a constant, memcpy is one load and one store.
  const auto take = [&](auto bytes) {
    parallel.For(slices, slice_bytes / kBytesPerCost, [&](int64_t begin, int64_t end) {
      const std::byte* table = from.data() + begin / count * table_bytes;
      std::byte* next = target + begin * bytes;
      for (int64_t left = end - begin, first = begin % count; left > 0; first = 0) {
        const Ints some = indices.subspan(first, left);
        for (const int64_t index : some) {
          std::memcpy(next, table + index * bytes, bytes);
          next += bytes;
        }
        left -= std::ssize(some);
        table += table_bytes;
      }
    });
  };
  if (slice_bytes <= 8 && std::has_single_bit<uint64_t>(slice_bytes)) {
    DispatchOnSize(slice_bytes,
                   [&]<typename T>(T) { take(std::integral_constant<int64_t, sizeof(T)>()); });
  } else {
    take(slice_bytes);
  }
}

}  // namespace ragtime
