#include "engine/framework/block_packing.h"

#include "base/status.h"
#include "engine/tensor/small_types.h"
#include "kernels/tiling.h"

namespace ragtime {
namespace {

bool HasSign(DType dtype) { return dtype == DType::kInt8 || kSmallSigned.Has(dtype); }

absl::StatusOr<Tensor> PackedZeros(DType dtype, int64_t rows, int64_t width,
                                   const WeightBudget& budget) {
  Arena heap;
  RAGTIME_ASSIGN_OR_RETURN(
      Tensor packed,
      Tensor::Allocate(DType::kUint8, {rows, kernels::CeilDiv(width * BitsOf(dtype), 8)}, heap,
                       budget));
  std::fill_n(packed.mutable_data<uint8_t>(), packed.size(), 0);
  return packed;
}

}  // namespace

absl::StatusOr<Tensor> PackRows(const Tensor& matrix, int64_t padded_width,
                                const WeightBudget& budget) {
  const int bits = BitsOf(matrix.dtype());
  const int offset = HasSign(matrix.dtype()) ? 1 << (bits - 1) : 0;
  const int64_t width = matrix.shape()[1];
  RAGTIME_ASSIGN_OR_RETURN(Tensor packed,
                           PackedZeros(matrix.dtype(), matrix.shape()[0], padded_width, budget));
  const auto pack = [&](const Tensor& rows, int64_t first) {
    for (int64_t row = 0; row < rows.shape()[0]; ++row) {
      const uint8_t* from = rows.data<uint8_t>() + row * width;
      uint8_t* to = packed.mutable_data<uint8_t>() + (first + row) * packed.shape()[1];
      for (int64_t i = 0; i < width; ++i)
        to[i * bits / 8] |= static_cast<uint8_t>(from[i] + offset) << (i * bits % 8);
    }
    return absl::OkStatus();
  };
  RAGTIME_RETURN_IF_ERROR(ForEachBlock(matrix, /*step=*/1, budget, pack));
  return packed;
}

absl::StatusOr<Tensor> PackZeroPoints(const Tensor& given, DType dtype, int64_t rows,
                                      int64_t blocks, const WeightBudget& budget) {
  if (given.present()) return PackRows(given, blocks, budget);
  if (HasSign(dtype)) return Tensor();
  return PackedZeros(dtype, rows, blocks, budget);
}

}  // namespace ragtime
