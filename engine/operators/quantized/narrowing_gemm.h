// What the GEMMs of precision=bf16 and precision=int8 share.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_NARROWING_GEMM_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_NARROWING_GEMM_H_

#include "engine/operators/quantized/quantized_gemm.h"
#include "kernels/function.h"
#include "kernels/quantized/tile.h"

namespace ragtime::ops {

// A GEMM that is given FP32 operands, and narrows each row of the activations as it runs. Its
// epilogue and its output are FP32.
class NarrowingGemm : public QuantizedGemm {
 public:
  std::string_view kernel_name() const final { return tile_.name; }
  DType output_type() const final { return DType::kFloat32; }
  int64_t PackedSize(const Filters& filters) const final;
  absl::Status Run(const Filters& filters, const Pixels& pixels, Workspace& workspace) const final;

 protected:
  NarrowingGemm(kernels::Isa isa, const kernels::GemmTile& tile, kernels::SumKind sums)
      : isa_(isa), tile_(tile), sums_(sums) {}

  kernels::Isa isa() const { return isa_; }
  const kernels::GemmTile& tile() const { return tile_; }

  // Returns the sizes of one group's GEMM.
  virtual kernels::PackedGemm GemmFor(const Filters& filters) const = 0;
  // Writes `rows` to `words` in the form that the tile reads, and the scale of each to `scales`.
  virtual void Narrow(const kernels::PackedGemm& gemm, kernels::Matrix<const float> rows,
                      uint32_t* words, float* scales) const = 0;

 private:
  const kernels::Isa isa_;
  const kernels::GemmTile& tile_;
  const kernels::SumKind sums_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_NARROWING_GEMM_H_
