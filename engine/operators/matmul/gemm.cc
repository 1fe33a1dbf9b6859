#include "engine/operators/matmul/gemm.h"

#include "base/status.h"

namespace ragtime::ops {

absl::StatusOr<Dims> MatMulShape(DimSpan a, DimSpan b) {
  const auto batch = [](DimSpan s) { return s.first(s.size() < 2 ? 0 : s.size() - 2); };
  absl::StatusOr<Dims> shape = Broadcast(batch(a), batch(b));
  if (!shape.ok() || a.empty() || b.empty() || DefinitelyUnequal(a.back(), b[batch(b).size()])) {
    return Invalid("cannot multiply {} by {}", ToString(a), ToString(b));
  }
  if (a.size() > 1) shape->push_back(a[a.size() - 2]);
  if (b.size() > 1) shape->push_back(b.back());
  return shape;
}

absl::StatusOr<Tensor> PreparePanels(kernels::Isa isa, const Tensor& stored, bool transposed,
                                     const Tensor* bias, WeightStore& store) {
  kernels::Matrix<const float> matrix = {stored.data<float>(), stored.shape()[0],
                                         stored.shape()[1]};
  if (transposed) matrix = matrix.Transposed();
  return store.Prepare({{&stored, bias}, transposed ? "transposed panels" : "panels"},
                       DType::kFloat32, {kernels::PackedSize(isa, matrix.rows, matrix.columns)},
                       [&](Tensor& packed) {
                         kernels::Pack(isa, matrix, bias != nullptr ? bias->data<float>() : nullptr,
                                       packed.mutable_data<float>());
                       });
}

void RunInParallel(const kernels::Gemm& gemm, Parallel& parallel) {
  const int64_t tiles = gemm.tiles();
  const int64_t weights = gemm.weights.depth * gemm.weights.columns;
  // With few rows, the time goes into reading the weights.
  const int64_t cost = weights + weights * gemm.rows / Parallel::kMultiplyAddsPerElement;
  parallel.For(tiles, cost / tiles, [&](int64_t begin, int64_t end) { gemm.Run(begin, end); });
}

}  // namespace ragtime::ops
