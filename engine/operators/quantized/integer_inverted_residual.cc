// ragtime.IntegerInvertedResidual, the int8 form of ragtime.InvertedResidual.

#include <algorithm>
#include <numeric>
#include <optional>

#include "engine/framework/fused.h"
#include "engine/operators/conv/banded_block.h"
#include "engine/operators/quantized/int8_depthwise.h"

namespace ragtime::ops {
namespace {

// One of the block's convolutions.
struct Stage {
  Stage(NodeReader& node, const IntegerStage& place, DType input_type, Filters filters)
      : first_input(place.first_input),
        gemm(node, place),
        filters(std::move(filters)),
        activation(node.Find<kernels::Activation>(std::string(place.prefix) + kActivation)
                       .value_or(kernels::Activation())),
        zero_point{input_type == DType::kInt8, 0} {
    if (const int zero = first_input + IntegerInput::kXZeroPoint; node.has_input(zero))
      zero_point.value = static_cast<int>(node.input(zero).constant->IntAt(0));
  }

  // Packs the weights with `kernel`, which is the GEMM or the depthwise convolution.
  absl::Status Prepare(const auto& kernel, ValueInfos all, WeightStore& store) {
    const ValueInfos in = absl::MakeSpan(all.begin() + first_input, IntegerInput::kCount);
    const auto pack = [&](Tensor& packed) { kernel.Pack(filters, in, packed); };
    absl::Status status =
        packer.PackAtLoad(in, filters, kernel.PackedSize(filters), pack, store).status();
    filters.packed = packer.packed();
    return status;
  }

  Pixels Output(void* to) const {
    return {.parts = {}, .dtype = gemm.output_type(), .output = to, .activation = activation};
  }

  void Multiply(const void* x, int64_t pixels, void* to, uint32_t* scratch) const {
    gemm.RunOnRows(filters, {static_cast<const uint8_t*>(x), pixels, filters.channels}, zero_point,
                   Output(to), scratch);
  }

  const int first_input;
  const Int8Gemm gemm;
  Filters filters;
  const kernels::Activation activation;
  kernels::ZeroPoint zero_point;  // That of the input.
  FilterPacker packer = Int8Gemm::Packer();
};

}  // namespace

class IntegerInvertedResidual : public BandedBlock {
 public:
  explicit IntegerInvertedResidual(NodeReader& node)
      : BandedBlock(node, kExpansionStage.first_input + kWeights,
                    kProjectionStage.first_input + kWeights) {
    DType dtype = node.input(kX).info.dtype;
    if (expands_) {
      expansion_.emplace(node, kExpansionStage, dtype, Filters{1, inputs_, channels_, {1, 1}});
      dtype = expansion_->gemm.output_type();
    }
    depthwise_.emplace(node, IntegerStage(), dtype, Filters{channels_, 1, 1, kernel_});
    depthwise_kernel_.emplace(isa_, depthwise_->gemm);
    if (projects_) {
      projection_.emplace(node, kProjectionStage, depthwise_->gemm.output_type(),
                          Filters{1, channels_, outputs_, {1, 1}});
    }
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override {
    return (projects_ ? projection_ : depthwise_)->gemm.output_type();
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return {"int8 product + depthwise + product", MultiplyAdds(in, out)};
  }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    RAGTIME_RETURN_IF_ERROR(depthwise_->Prepare(*depthwise_kernel_, in, store));
    if (expands_) RAGTIME_RETURN_IF_ERROR(expansion_->Prepare(expansion_->gemm, in, store));
    if (projects_) RAGTIME_RETURN_IF_ERROR(projection_->Prepare(projection_->gemm, in, store));
    std::vector<int> constants(in.size() - 1);
    std::iota(constants.begin(), constants.end(), 1);
    return constants;
  }

 private:
  kernels::Int8Depthwise DepthwiseOf(const void* x, const kernels::Windows& band) const {
    return depthwise_kernel_->Of(depthwise_->filters, band, static_cast<const uint8_t*>(x),
                                 depthwise_->zero_point);
  }

  int64_t ScratchSize(const kernels::Windows& band) const override {
    return std::max({DepthwiseOf(nullptr, band).ScratchSize(),
                     expands_ ? expansion_->gemm.ScratchForRows(expansion_->filters) : 0,
                     projects_ ? projection_->gemm.ScratchForRows(projection_->filters) : 0});
  }

  void Expand(const void* x, int64_t pixels, void* to, uint32_t* scratch) const override {
    expansion_->Multiply(x, pixels, to, scratch);
  }

  void Convolve(const void* x, const kernels::Windows& band, void* to,
                uint32_t* scratch) const override {
    const Pixels output = depthwise_->Output(to);
    depthwise_kernel_->Run(DepthwiseOf(x, band), /*input_scale=*/1, 0, band.y.output,
                           depthwise_->gemm.OutputStageFor(depthwise_->filters, output), /*row=*/0,
                           scratch);
  }

  void Project(const void* x, int64_t first, int64_t pixels, OpContext& context,
               uint32_t* scratch) const override {
    projection_->Multiply(x, pixels, context.output().mutable_data() + first * outputs_, scratch);
  }

  std::optional<Stage> expansion_, depthwise_, projection_;
  std::optional<Int8Depthwise> depthwise_kernel_;
};

std::unique_ptr<Operator> MakeIntegerInvertedResidual(NodeReader& node) {
  return Make<IntegerInvertedResidual>(node);
}

}  // namespace ragtime::ops
