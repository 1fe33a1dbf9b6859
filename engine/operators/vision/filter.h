// Weighted sums of neighbouring elements along one axis, which is how Resize interpolates.

#ifndef RAGTIME_ENGINE_OPERATORS_VISION_FILTER_H_
#define RAGTIME_ENGINE_OPERATORS_VISION_FILTER_H_

#include <algorithm>

#include "engine/framework/parallel.h"
#include "engine/tensor/tensor.h"

namespace ragtime::ops {

// The consecutive indices of the input that one index of the output reads. There is at least one.
struct Taps {
  int32_t first;
  int32_t count;
};

// Each index of the output has its taps, and a row of `most_taps` weights.
template <typename T>
struct Filter {
  Taps* taps;
  T* weights;
  int64_t most_taps;
};

// Sets `count` sums. Their terms lie `stride` apart in `values`, and are added in order.
template <typename T>
void AddTaps(const T* weights, int64_t taps, const T* values, int64_t stride, T* sums,
             int64_t count) {
  if (count == 1) {
    T sum = weights[0] * values[0];
    for (int64_t tap = 1; tap < taps; ++tap) sum += weights[tap] * values[tap * stride];
    *sums = sum;
    return;
  }
#pragma omp simd
  for (int64_t j = 0; j < count; ++j) sums[j] = weights[0] * values[j];
  for (int64_t tap = 1; tap < taps; ++tap) {
#pragma omp simd
    for (int64_t j = 0; j < count; ++j) sums[j] += weights[tap] * values[tap * stride + j];
  }
}

// Fills `to`, whose shape differs from that of `from` only along `axis`.
template <typename T>
void ApplyFilter(Parallel& parallel, const Filter<T>& filter, const Tensor& from, int axis,
                 Tensor& to) {
  constexpr int64_t kSumsInCache = 2 << 10;
  const int64_t inner = CountElements(to.shape(), axis + 1);
  const int64_t size = from.shape()[axis], length = to.shape()[axis];
  T* const sums = to.mutable_data<T>();
  parallel.For(to.size(), filter.most_taps, [&](int64_t begin, int64_t end) {
    const T* values = from.data<T>() + begin / inner / length * size * inner;
    int64_t index = begin / inner % length, within = begin % inner;
    for (int64_t at = begin, count = 0; at < end; at += count) {
      count = std::min({inner - within, end - at, kSumsInCache});
      const Taps taps = filter.taps[index];
      AddTaps(filter.weights + index * filter.most_taps, taps.count,
              values + taps.first * inner + within, inner, sums + at, count);
      within += count;
      if (within < inner) continue;
      within = 0;
      if (++index < length) continue;
      index = 0;
      values += size * inner;
    }
  });
}

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_VISION_FILTER_H_
