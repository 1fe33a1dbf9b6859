#include "engine/operators/matmul/gemm.h"

#include "base/status.h"
#include "engine/framework/deferred.h"
#include "kernels/tiling.h"

namespace ragtime::ops {
namespace {

// With few rows, the time goes into reading the weights.
int64_t CostOf(const kernels::Gemm& gemm) {
  const int64_t weights = gemm.weights.depth * gemm.weights.columns;
  return weights + weights * gemm.rows / Parallel::kMultiplyAddsPerElement;
}

int64_t CostOf(const kernels::PanelGemm& gemm) {
  const int64_t words = gemm.layout.bytes() / 4;
  return words + 2 * words * gemm.rows / Parallel::kMultiplyAddsPerElement;
}

absl::StatusOr<Tensor> QuantizeRows(kernels::PanelGemm gemm, std::optional<WriteRows> write_rows,
                                    Workspace& workspace) {
  constexpr int64_t kRowsInCache = 4;
  const int64_t depth = gemm.layout.depth;
  RAGTIME_ASSIGN_OR_RETURN(
      Tensor quantized, workspace.Allocate(DType::kUint8, {gemm.rows, gemm.quantized_row_bytes()}));
  gemm.quantized_rows = quantized.mutable_data();
  const Parallel::Split split =
      workspace.parallel().Divide(gemm.rows, (write_rows ? 3 : 1) * depth);
  Tensor scratch;
  if (write_rows) {
    RAGTIME_ASSIGN_OR_RETURN(
        scratch, workspace.Allocate(DType::kFloat32, {split.threads, kRowsInCache, depth}));
  }
  workspace.parallel().For(split, [&](int thread, int64_t begin, int64_t end) {
    if (!write_rows) return gemm.Quantize(begin, end, gemm.input + begin * depth);
    float* const rows = scratch.mutable_data<float>() + thread * kRowsInCache * depth;
    for (int64_t row = begin; row < end; row += kRowsInCache) {
      const int64_t count = std::min(kRowsInCache, end - row);
      (*write_rows)(row, count, rows);
      gemm.Quantize(row, row + count, rows);
    }
  });
  return quantized;
}

// Points the GEMMs to the rows that they will read. Returns the tensor of those, if they are new.
absl::StatusOr<Tensor> SupplyRows(absl::Span<AnyGemm> gemms, std::optional<WriteRows> write_rows,
                                  Workspace& workspace) {
  const auto* narrow = std::get_if<kernels::PanelGemm>(gemms.data());
  if (narrow != nullptr && narrow->block_tile != nullptr) {
    RAGTIME_ASSIGN_OR_RETURN(Tensor rows, QuantizeRows(*narrow, write_rows, workspace));
    for (AnyGemm& gemm : gemms)
      std::get<kernels::PanelGemm>(gemm).quantized_rows = rows.mutable_data();
    return rows;
  }
  if (!write_rows) return Tensor();
  const auto* wide = std::get_if<kernels::Gemm>(gemms.data());
  const int64_t count = narrow != nullptr ? narrow->rows : wide->rows;
  const int64_t depth = narrow != nullptr ? narrow->layout.depth : wide->weights.depth;
  RAGTIME_ASSIGN_OR_RETURN(Tensor rows, workspace.Allocate(DType::kFloat32, {count, depth}));
  workspace.parallel().For(count, 2 * depth, [&](int64_t begin, int64_t end) {
    (*write_rows)(begin, end - begin, rows.mutable_data<float>() + begin * depth);
  });
  for (AnyGemm& gemm : gemms)
    std::visit([&](auto& each) { each.input = rows.data<float>(); }, gemm);
  return rows;
}

}  // namespace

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
  RunInParallel(kernels::FloatGemm{kernels::FloatFormat::kFp32, gemm}, parallel);
}

void RunInParallel(const kernels::FloatGemm& product, Parallel& parallel) {
  const int64_t tiles = product.tiles();
  parallel.For(tiles, CostOf(product.gemm) / tiles,
               [&](int64_t begin, int64_t end) { product.Run(begin, end); });
}

absl::Status RunInParallel(absl::Span<AnyGemm> gemms, Workspace& workspace,
                           std::optional<WriteRows> write_rows) {
  RAGTIME_ASSIGN_OR_RETURN(const Tensor rows, SupplyRows(gemms, write_rows, workspace));
  absl::InlinedVector<int64_t, 4> starts = {0};  // Of each GEMM's tasks, and then their end.
  int64_t cost = 0, floats = 0;
  for (const AnyGemm& gemm : gemms) {
    const auto* narrow = std::get_if<kernels::PanelGemm>(&gemm);
    starts.push_back(starts.back() +
                     (narrow != nullptr ? narrow->tasks() : std::get<kernels::Gemm>(gemm).tiles()));
    cost += std::visit([](const auto& each) { return CostOf(each); }, gemm);
    if (narrow != nullptr) floats = std::max(floats, narrow->scratch_floats());
  }
  const int64_t tasks = starts.back();
  if (tasks == 0) return absl::OkStatus();
  Parallel::Split split = workspace.parallel().Divide(tasks, cost / tasks);
  // Narrow weights are prefetched across the ends of parts, so a cut costs next to nothing.
  if (std::holds_alternative<kernels::PanelGemm>(gemms[0])) split = split.Finer();
  Tensor scratch;
  if (floats > 0) {
    RAGTIME_ASSIGN_OR_RETURN(scratch, workspace.Allocate(DType::kFloat32, {split.threads, floats}));
  }
  workspace.parallel().For(split, [&](int thread, int64_t begin, int64_t end) {
    float* const own = floats > 0 ? scratch.mutable_data<float>() + thread * floats : nullptr;
    for (size_t i = 0; i < gemms.size(); ++i) {
      const int64_t first = std::max(begin, starts[i]) - starts[i];
      const int64_t last = std::min(end, starts[i + 1]) - starts[i];
      if (first >= last) continue;
      if (const auto* narrow = std::get_if<kernels::PanelGemm>(&gemms[i])) {
        narrow->Run(first, last, own);
      } else {
        std::get<kernels::Gemm>(gemms[i]).Run(first, last);
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace ragtime::ops
