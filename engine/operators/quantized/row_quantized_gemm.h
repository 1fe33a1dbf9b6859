// The GEMM of ragtime.RowQuantizedLinear and ragtime.RowQuantizedConv.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_ROW_QUANTIZED_GEMM_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_ROW_QUANTIZED_GEMM_H_

#include "engine/operators/quantized/narrowing_gemm.h"

namespace ragtime::ops {

// It quantises FP32 weights when it packs them, and each row of the FP32 activations when it runs.
// Its sums are INT32. The filters must form one group.
class RowQuantizedGemm final : public NarrowingGemm {
 public:
  explicit RowQuantizedGemm(kernels::Isa isa);

  // Returns a packer of the inputs that Pack reads.
  static FilterPacker Packer();

  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override;
  void PackRows(const Filters& filters, ValueInfos in, const Tensor& rows, int64_t first,
                Tensor& packed) const override;

 private:
  kernels::PackedGemm GemmFor(const Filters& filters) const override;
  void Narrow(const kernels::PackedGemm& gemm, kernels::Matrix<const float> rows, uint32_t* words,
              float* scales) const override;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_ROW_QUANTIZED_GEMM_H_
