// The BF16 GEMM of ragtime.BfloatLinear and ragtime.BfloatConv.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_BF16_GEMM_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_BF16_GEMM_H_

#include "engine/operators/quantized/narrowing_gemm.h"

namespace ragtime::ops {

// It rounds FP32 activations and weights to BF16. Its sums are FP32.
class Bf16Gemm final : public NarrowingGemm {
 public:
  // The CPU must have a BF16 tile for `isa`.
  explicit Bf16Gemm(kernels::Isa isa);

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

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_BF16_GEMM_H_
