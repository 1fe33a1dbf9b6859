// ragtime.IntegerConv, the int8 convolution. A depthwise one has kernels of its own, and any other
// runs as an int8 GEMM on patches of the input.

#include <algorithm>

#include "engine/framework/define.h"
#include "engine/operators/conv/convolution.h"
#include "engine/operators/quantized/int8_depthwise.h"

namespace ragtime::ops {

class IntegerConv : public Convolution {
 public:
  explicit IntegerConv(NodeReader& node)
      : Convolution(node, Geometry::kConv, Int8Gemm::Packer()),
        gemm_(node),
        depthwise_(isa_, gemm_) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return gemm_.output_type(); }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(Convolution::Infer(in, out));
    return gemm_.CheckInputs(in, out[0].shape.back());
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    const Filters filters = FiltersOf(in);
    return {Int8Depthwise::Suits(filters) ? "int8 depthwise" : gemm_.kernel_name(),
            MultiplyAdds(filters, out[0].shape)};
  }

 private:
  int64_t PackedSize(const Filters& filters) const override {
    return Int8Depthwise::Suits(filters) ? depthwise_.PackedSize(filters)
                                         : gemm_.PackedSize(filters);
  }

  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override {
    if (Int8Depthwise::Suits(filters)) {
      depthwise_.Pack(filters, in, packed);
    } else {
      gemm_.Pack(filters, in, packed);
    }
  }

  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& workspace) const override {
    return ForEachPixels(filters, items, [&](Pixels& pixels) {
      if (Int8Depthwise::Suits(filters)) return RunDepthwise(filters, pixels, workspace);
      return gemm_.Run(filters, pixels, workspace);
    });
  }

  // Returns the kernel's arguments for the image that starts at `input_pixel` of the part's input.
  kernels::Int8Depthwise DepthwiseOf(const Filters& filters, const Pixels::Part& part,
                                     int64_t input_pixel = 0) const {
    const uint8_t* image = part.x.data<uint8_t>() + input_pixel * filters.columns();
    return depthwise_.Of(filters, part.windows, image, Int8Gemm::InputZeroPoint(*part.context));
  }

  static int64_t CostOfLine(const Filters& filters, const Pixels& pixels) {
    return pixels.rows() * filters.columns() / pixels.lines() *
           (1 + filters.taps() / Parallel::kMultiplyAddsPerElement);
  }

  absl::Status RunDepthwise(const Filters& filters, Pixels& pixels, Workspace& workspace) const {
    RAGTIME_RETURN_IF_ERROR(pixels.RepeatChannels(filters.filters));
    const auto scratch_size_of = [&](const Pixels::Part& part) {
      return DepthwiseOf(filters, part).ScratchSize();
    };
    const Pixels::Part& largest = *std::ranges::max_element(pixels.parts, {}, scratch_size_of);
    const int64_t scratch_size = scratch_size_of(largest);
    const Parallel::Split split =
        workspace.parallel().Divide(pixels.lines(), CostOfLine(filters, pixels));
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             workspace.Allocate(DType::kUint32, {split.threads, scratch_size}));

    const OutputStage output = gemm_.OutputStageFor(filters, pixels);
    workspace.parallel().For(split, [&](int thread, int64_t first_line, int64_t end_line) {
      uint32_t* own_scratch = scratch.mutable_data<uint32_t>() + thread * scratch_size;
      const auto run_band = [&](const Pixels::Band& band) {
        depthwise_.Run(DepthwiseOf(filters, band.part, band.input_pixel),
                       Int8Gemm::InputScale(*band.part.context), band.begin, band.end, output,
                       band.output_pixel, own_scratch);
      };
      pixels.ForEachBand(first_line, end_line, run_band);
    });
    return absl::OkStatus();
  }

  const Int8Gemm gemm_;
  const Int8Depthwise depthwise_;
};

std::unique_ptr<Operator> MakeIntegerConv(NodeReader& node) { return Make<IntegerConv>(node); }

}  // namespace ragtime::ops
