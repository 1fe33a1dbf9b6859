#ifndef RAGTIME_ENGINE_OPERATORS_SHAPE_TRANSPOSING_H_
#define RAGTIME_ENGINE_OPERATORS_SHAPE_TRANSPOSING_H_

#include "engine/framework/parallel.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// Fills `to`, whose axis i is axis order[i] of `from`.
void TransposeInto(Parallel& parallel, const Tensor& from, Ints order, Tensor& to);

// The order that makes [N, C, ...] into [N, ..., C].
Shape ChannelsLastOrder(int rank);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_OPERATORS_SHAPE_TRANSPOSING_H_
