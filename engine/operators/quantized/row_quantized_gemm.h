// The GEMM of ragtime.RowQuantizedLinear and ragtime.RowQuantizedConv.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_ROW_QUANTIZED_GEMM_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_ROW_QUANTIZED_GEMM_H_

#include "engine/operators/quantized/quantized_gemm.h"

namespace ragtime::ops {

// It quantises FP32 weights when it packs them, and each row of the FP32 activations when it runs.
// Its sums are INT32, and its epilogue and its output are FP32.
class RowQuantizedGemm final : public QuantizedGemm {
 public:
  explicit RowQuantizedGemm(kernels::Isa isa);

  // Returns a packer of the inputs that Pack reads.
  static FilterPacker Packer();

  std::string_view kernel_name() const override { return tile_.name; }
  DType output_type() const override { return DType::kFloat32; }
  int64_t PackedSize(const Filters& filters) const override;
  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override;
  void PackRows(const Filters& filters, ValueInfos in, const Tensor& rows, int64_t first,
                Tensor& packed) const override;
  absl::Status Run(const Filters& filters, const Pixels& pixels,
                   Workspace& workspace) const override;

 private:
  // Returns the sizes of the GEMM. The filters must form one group.
  kernels::PackedGemm GemmFor(const Filters& filters) const;

  const kernels::Isa isa_;
  const kernels::GemmTile& tile_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_ROW_QUANTIZED_GEMM_H_
