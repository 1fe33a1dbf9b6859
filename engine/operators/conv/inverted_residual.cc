#include "engine/framework/fused.h"
#include "engine/operators/conv/banded_block.h"
#include "engine/operators/matmul/gemm.h"
#include "kernels/f32/depthwise.h"

namespace ragtime::ops {

// The FP32 block. Its projection also adds the residual.
class InvertedResidual : public BandedBlock {
 public:
  explicit InvertedResidual(NodeReader& node)
      : BandedBlock(node, Input::kExpansionWeights, Input::kProjectionWeights),
        expansion_activation_(node.Require<kernels::Activation>(kExpansionActivation)),
        depthwise_activation_(node.Require<kernels::Activation>(kDepthwiseActivation)),
        projection_activation_(node.Require<kernels::Activation>(kProjectionActivation)) {}

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return {"product + depthwise + product", MultiplyAdds(in, out)};
  }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    const auto floats = [&](int input) {
      return in[input].present() ? in[input].tensor->data<float>() : nullptr;
    };
    const int64_t taps = CountElements(kernel_);
    RAGTIME_ASSIGN_OR_RETURN(
        filters_,
        store.Prepare(
            {{in[Input::kDepthwiseWeights].tensor, in[Input::kDepthwiseBias].tensor}, "depthwise"},
            DType::kFloat32, {1 + taps, channels_}, [&](Tensor& packed) {
              kernels::PackDepthwise({floats(Input::kDepthwiseWeights), channels_, taps},
                                     floats(Input::kDepthwiseBias), packed.mutable_data<float>());
            }));
    if (expands_) {
      RAGTIME_RETURN_IF_ERROR(PreparePointwise(in[Input::kExpansionWeights],
                                               in[Input::kExpansionBias], store, expansion_));
    }
    if (projects_) {
      RAGTIME_RETURN_IF_ERROR(PreparePointwise(in[Input::kProjectionWeights],
                                               in[Input::kProjectionBias], store, projection_));
    }
    return std::vector<int>{Input::kDepthwiseWeights,  Input::kDepthwiseBias,
                            Input::kExpansionWeights,  Input::kExpansionBias,
                            Input::kProjectionWeights, Input::kProjectionBias};
  }

 private:
  using Input = InvertedResidualInput;

  // Packs the weights and the bias of a 1x1 convolution, and points `packed` at them.
  absl::Status PreparePointwise(const ValueInfo& weights, const ValueInfo& bias, WeightStore& store,
                                kernels::PackedWeights& packed) {
    RAGTIME_ASSIGN_OR_RETURN(Tensor panels, PreparePanels(isa_, *weights.tensor,
                                                          /*transposed=*/true, bias.tensor, store));
    packed.data = panels.data<float>();
    panels_.push_back(std::move(panels));
    return absl::OkStatus();
  }

  void Expand(const void* x, int64_t pixels, void* to, uint32_t* /*scratch*/) const override {
    const kernels::Gemm gemm = {
        static_cast<const float*>(x), pixels, expansion_, nullptr, expansion_activation_,
        static_cast<float*>(to)};
    gemm.Run(0, gemm.tiles());
  }

  void Convolve(const void* x, const kernels::Windows& band, void* to,
                uint32_t* /*scratch*/) const override {
    const kernels::Depthwise depthwise = {isa_,
                                          band,
                                          channels_,
                                          static_cast<const float*>(x),
                                          filters_.data<float>(),
                                          nullptr,
                                          depthwise_activation_,
                                          static_cast<float*>(to)};
    depthwise.Run(0, band.y.output);
  }

  void Project(const void* x, int64_t first, int64_t pixels, OpContext& context,
               uint32_t* /*scratch*/) const override {
    const int64_t start = first * outputs_;
    const float* residual = context.has_input(Input::kResidual)
                                ? context.input(Input::kResidual).data<float>() + start
                                : nullptr;
    const kernels::Gemm gemm = {static_cast<const float*>(x),
                                pixels,
                                projection_,
                                residual,
                                projection_activation_,
                                context.output().mutable_data<float>() + start};
    gemm.Run(0, gemm.tiles());
  }

  const kernels::Activation expansion_activation_;
  const kernels::Activation depthwise_activation_;
  const kernels::Activation projection_activation_;
  kernels::PackedWeights expansion_ = {isa_, inputs_, channels_};
  kernels::PackedWeights projection_ = {isa_, channels_, outputs_};
  std::vector<Tensor> panels_;  // These own the memory of the packed 1x1 weights.
  Tensor filters_;
};

std::unique_ptr<Operator> MakeInvertedResidual(NodeReader& node) {
  return Make<InvertedResidual>(node);
}

}  // namespace ragtime::ops
