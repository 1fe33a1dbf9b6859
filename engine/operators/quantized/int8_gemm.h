// The int8 GEMM of ragtime.IntegerLinear and ragtime.IntegerConv. engine/framework/fused.h says
// what those operators compute, and kernels/quantized/int8_gemm.h says how the sums stay exact.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_INT8_GEMM_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_INT8_GEMM_H_

#include "engine/framework/fused.h"
#include "engine/framework/node_reader.h"
#include "engine/operators/quantized/output_stage.h"
#include "engine/operators/quantized/quantized_gemm.h"
#include "kernels/quantized/int8_gemm.h"

namespace ragtime::ops {

// The activations and the weights may each be INT8 or UINT8. Each item may have its own scale and
// zero point for its activations, and the items still share one GEMM.
class Int8Gemm final : public QuantizedGemm {
 public:
  explicit Int8Gemm(NodeReader& node, const IntegerStage& stage = {});

  // Returns a packer of the inputs that Pack reads.
  static FilterPacker Packer();

  std::string_view kernel_name() const override { return tile_.name; }
  DType output_type() const override { return output_type_; }
  absl::Status CheckInputs(ValueInfos in, const Dim& output_channels) const override;
  int64_t PackedSize(const Filters& filters) const override;
  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override;
  void PackRows(const Filters& filters, ValueInfos in, const Tensor& rows, int64_t first,
                Tensor& packed) const override;
  WeightStore::RowReader FilterReader(const Filters& filters, ValueInfos in,
                                      const Tensor& packed) const override;
  absl::Status Run(const Filters& filters, const Pixels& pixels,
                   Workspace& workspace) const override;

  // Multiplies rows that are no item's tensor, on the calling thread. `output` needs no parts, and
  // must be int8. `scratch` has the words that the first function asks for.
  int64_t ScratchForRows(const Filters& filters) const;
  void RunOnRows(const Filters& filters, kernels::Matrix<const uint8_t> x,
                 kernels::ZeroPoint zero_point, const Pixels& output, uint32_t* scratch) const;

  // The depthwise convolution is no GEMM, but it has the same quantisation parameters. It reads
  // them through the functions below.
  static float InputScale(const OpContext& item);
  static kernels::ZeroPoint InputZeroPoint(const OpContext& item);
  static kernels::ZeroPoint WeightZeroPoint(ValueInfos in, int64_t output_channel);
  static OutputStage::Parameters OutputParameters(ValueInfos in);
  OutputStage OutputStageFor(const Filters& filters, const Pixels& pixels) const;
  bool has_symmetric_weights() const { return has_symmetric_weights_; }

 private:
  // Returns the sizes of one group's GEMM.
  kernels::PackedGemm GemmFor(const Filters& filters) const;

  const kernels::Isa isa_;
  const std::optional<int64_t> spills_;
  const kernels::GemmTile& tile_;
  const DType output_type_;
  const int output_zero_point_;
  const bool has_symmetric_weights_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_INT8_GEMM_H_
