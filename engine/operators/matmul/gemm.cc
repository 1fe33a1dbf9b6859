#include "engine/operators/matmul/gemm.h"

#include "base/status.h"
#include "engine/framework/deferred.h"
#include "kernels/panels/gemm.h"
#include "kernels/tiling.h"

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
  // Packing takes either orientation, so no transpose needs to be computed.
  const std::optional<Tensor> source = TransposeSource(stored);
  const Tensor& matrix = source ? *source : stored;
  if (source) transposed = !transposed;
  const int64_t depth = matrix.shape()[transposed ? 1 : 0];
  const int64_t columns = matrix.shape()[transposed ? 0 : 1];

  const auto fill = [&](Tensor& packed) {
    const auto pack_block = [&](const Tensor& rows, int64_t first) {
      const kernels::Matrix<const float> block = {rows.data<float>(), rows.shape()[0],
                                                  rows.shape()[1]};
      kernels::PackBlock(isa, depth, transposed ? block.Transposed() : block,
                         transposed ? 0 : first, transposed ? first : 0,
                         bias != nullptr ? bias->data<float>() : nullptr,
                         packed.mutable_data<float>());
      return absl::OkStatus();
    };
    return ForEachBlock(matrix, transposed ? kernels::TilingFor(isa).panel : 1, store.budget(),
                        pack_block);
  };
  RAGTIME_ASSIGN_OR_RETURN(
      Tensor packed,
      store.PrepareInBlocks({{&matrix, bias}, transposed ? "transposed panels" : "panels"},
                            DType::kFloat32, {kernels::PackedSize(isa, depth, columns)}, fill));

  const auto reader = [&](auto* unpack) {
    return [=](int64_t index, std::byte* to) {
      unpack({isa, depth, columns, packed.data<float>()}, index, reinterpret_cast<float*>(to));
    };
  };
  store.OfferRows(matrix, reader(transposed ? kernels::UnpackColumn : kernels::UnpackRow));
  store.OfferRows(DeferTranspose(matrix),
                  reader(transposed ? kernels::UnpackRow : kernels::UnpackColumn));
  return packed;
}

void RunInParallel(const kernels::Gemm& gemm, Parallel& parallel) {
  const int64_t tiles = gemm.tiles();
  const int64_t weights = gemm.weights.depth * gemm.weights.columns;
  // With few rows, the time goes into reading the weights.
  const int64_t cost = weights + weights * gemm.rows / Parallel::kMultiplyAddsPerElement;
  parallel.For(tiles, cost / tiles, [&](int64_t begin, int64_t end) { gemm.Run(begin, end); });
}

absl::Status RunInParallel(kernels::PanelGemm gemm, Workspace& workspace) {
  Parallel& parallel = workspace.parallel();
  Tensor quantized, scratch;
  if (gemm.block_tile != nullptr) {
    RAGTIME_ASSIGN_OR_RETURN(
        quantized, workspace.Allocate(DType::kUint8, {gemm.rows, gemm.quantized_row_bytes()}));
    gemm.quantized_rows = quantized.mutable_data();
    parallel.For(gemm.rows, gemm.layout.depth,
                 [&](int64_t begin, int64_t end) { gemm.Quantize(begin, end); });
  }
  const int64_t tasks = gemm.tasks(), floats = gemm.scratch_floats();
  const int64_t words = gemm.layout.bytes() / 4;
  const int64_t cost = words + 2 * words * gemm.rows / Parallel::kMultiplyAddsPerElement;
  const Parallel::Split split = parallel.Divide(tasks, cost / tasks);
  if (floats > 0) {
    RAGTIME_ASSIGN_OR_RETURN(scratch, workspace.Allocate(DType::kFloat32, {split.threads, floats}));
  }
  parallel.For(split, [&](int thread, int64_t begin, int64_t end) {
    gemm.Run(begin, end, floats > 0 ? scratch.mutable_data<float>() + thread * floats : nullptr);
  });
  return absl::OkStatus();
}

}  // namespace ragtime::ops
