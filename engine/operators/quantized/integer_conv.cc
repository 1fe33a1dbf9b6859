#include <algorithm>

#include "engine/framework/define.h"
#include "engine/operators/quantized/narrow_convolution.h"
#include "kernels/quantized/integer_depthwise.h"

namespace ragtime::ops {
namespace {

bool HasCentredWeights(const NodeReader& node) {
  const bool is_signed = node.input(kWeights).info.dtype == DType::kInt8;
  if (!node.has_input(kWeightZero)) return is_signed;
  const Tensor* zeros = node.input(kWeightZero).info.tensor;
  return zeros != nullptr &&
         std::all_of(zeros->data<uint8_t>(), zeros->data<uint8_t>() + zeros->size(),
                     [&](uint8_t zero) { return zero == (is_signed ? 0 : 128); });
}

}  // namespace

// A convolution, or a product with a constant matrix, of bytes. Each item has a zero point and a
// scale of its own, and still shares the product. By the attribute `to`, the output is:
//   INT32        the sums plus the offsets;
//   FP32         those times the scales, plus the bias, and then the epilogue;
//   INT8, UINT8  that, rounded, plus `zero`. The epilogue can only bound it.
class IntegerConv : public NarrowConvolution {
 public:
  explicit IntegerConv(NodeReader& node)
      : NarrowConvolution(node, kernels::Element::kBytes, "bytes",
                          {kWeights, kBias, kScales, kWeightZero, kOffsets}),
        to_(static_cast<DType>(node.Require<int64_t>("to"))),
        zero_(static_cast<int>(node.Int("zero", 0))),
        centred_(HasCentredWeights(node)) {
    node.RequireSameType(kX, kXZero);
    node.RequireSameType(kWeights, kWeightZero);
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return to_; }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    KernelInfo work = NarrowConvolution::Describe(in, out);
    if (IsDepthwise(FiltersOf(in))) work.kernel = "int8 depthwise";
    return work;
  }

 private:
  static bool IsDepthwise(const Filters& filters) {
    return filters.depthwise() && filters.taps() <= kernels::IntegerDepthwise::kMostTaps;
  }

  static kernels::ZeroPoint InputCode(const OpContext& context) {
    return {context.input(kX).dtype() == DType::kInt8,
            context.has_input(kXZero) ? static_cast<int>(context.input(kXZero).IntAt(0)) : 0};
  }

  kernels::PackedGemm ProductOf(const Filters& filters) const override {
    return kernels::IntegerProduct(tile_, filters.depth(), filters.filters, centred_);
  }

  int64_t WeightsSize(const Filters& filters) const override {
    return IsDepthwise(filters) ? (1 + filters.taps()) * filters.columns()
                                : NarrowConvolution::WeightsSize(filters);
  }

  void PackFilter(const Filters& filters, ValueInfos in, int64_t filter,
                  uint32_t* weights) const override {
    const Tensor* zeros = in[kWeightZero].tensor;
    const kernels::ZeroPoint code = {
        in[kWeights].dtype == DType::kInt8,
        zeros != nullptr ? static_cast<int>(zeros->IntAt(filter % zeros->size())) : 0};
    const auto [bank, packed] = GroupOf<uint8_t>(filters, in, filter, weights);
    if (!IsDepthwise(filters))
      return kernels::PackIntegers(ProductOf(filters), bank, filter % filters.filters, code,
                                   packed);
    float total = 0;
    bank.ForEachWeight(filter % filters.filters, 1, [&](int64_t tap, uint8_t byte) {
      const auto weight = static_cast<float>(code.Value(byte) - code.zero);
      weights[(1 + tap) * filters.columns() + filter] = std::bit_cast<uint32_t>(weight);
      total += weight;
    });
    weights[filter] = std::bit_cast<uint32_t>(total);
  }

  void FillPadding(const Filters& /*filters*/, const OpContext& context,
                   absl::Span<std::byte> pixel) const override {
    std::ranges::fill(pixel, static_cast<std::byte>(InputCode(context).zero));
  }

  void Encode(const kernels::PackedGemm& product, const OpContext& context,
              kernels::Matrix<const std::byte> patches, uint32_t* words) const override {
    kernels::EncodeIntegers(product, patches.As<const uint8_t>(), InputCode(context), words);
  }

  std::optional<uint32_t> OnlyTerm(const kernels::PackedGemm& product,
                                   const OpContext& context) const override {
    const kernels::ZeroPoint code = InputCode(context);
    return kernels::NeedsNoEncoding(product, code.is_signed) ? std::optional<uint32_t>(code.zero)
                                                             : std::nullopt;
  }

  std::optional<kernels::WordScaling> ScalingOf(const Filters& filters, const Pixels& pixels,
                                                const Block& block, int64_t column) const override {
    if (to_ == DType::kInt32) return std::nullopt;
    if (to_ == DType::kFloat32) return NarrowConvolution::ScalingOf(filters, pixels, block, column);
    return ScalingToBytes(filters, pixels, block.first, column);
  }

  kernels::WordScaling ScalingToBytes(const Filters& filters, const Pixels& pixels, int64_t row,
                                      int64_t column) const {
    uint8_t* output = static_cast<uint8_t*>(pixels.output) + row * filters.columns() + column;
    return FinishOf(filters, column)
        .ScalingTo({output, pixels.rows() - row, filters.columns()}, pixels.activation.Bounds(),
                   {to_ == DType::kInt8, zero_});
  }

  void Finish(const Filters& filters, const Pixels& pixels, const Sums& sums) const override {
    if (to_ == DType::kFloat32) return NarrowConvolution::Finish(filters, pixels, sums);
    const int64_t at = sums.row * filters.columns() + sums.column;
    const auto place = [&]<typename T>(T* output) {
      return kernels::Matrix<T>{output + at, sums.values.rows, sums.values.columns,
                                filters.columns()};
    };
    const kernels::Finish finish = FinishOf(filters, sums.column);
    if (to_ == DType::kInt32)
      return finish.ToIntegers(sums.values, place(static_cast<int32_t*>(pixels.output)));
    finish.ToBytes(sums.values, pixels.activation.Bounds(), {to_ == DType::kInt8, zero_},
                   place(static_cast<uint8_t*>(pixels.output)));
  }

  absl::Status Convolve(const Filters& filters, Pixels& pixels,
                        Workspace& workspace) const override {
    if (!IsDepthwise(filters)) return NarrowConvolution::Convolve(filters, pixels, workspace);
    RAGTIME_RETURN_IF_ERROR(pixels.RepeatChannels(filters.filters));
    const int64_t channels = filters.columns();
    const auto problem_of = [&](const Pixels::Part& part, int64_t pixel) {
      return kernels::IntegerDepthwise{isa_,
                                       part.windows,
                                       channels,
                                       part.x.data<uint8_t>() + pixel * channels,
                                       InputCode(*part.context),
                                       reinterpret_cast<const float*>(WeightsOf(filters))};
    };
    const int64_t lines = pixels.lines(), cost = pixels.rows() * channels / lines;
    if (centred_ && kInt8Types.Has(to_) && problem_of(pixels.parts[0], 0).Suits(tile_)) {
      workspace.parallel().For(lines, cost, [&](int64_t begin, int64_t end) {
        pixels.ForEachBand(begin, end, [&](const Pixels::Band& band) {
          const int64_t row = band.output_pixel + band.begin * band.part.windows.x.output;
          problem_of(band.part, band.input_pixel)
              .Run(tile_, band.begin, band.end, ScalingToBytes(filters, pixels, row, 0));
        });
      });
      return absl::OkStatus();
    }

    // Pads and dilations can ask for any amount of room, so the item that needs the most pays.
    const auto room_for = [&](const Pixels::Part& part) {
      return problem_of(part, 0).ScratchSize();
    };
    const Pixels::Part& largest = *std::ranges::max_element(pixels.parts, {}, room_for);
    const int64_t room = room_for(largest), parts = workspace.parallel().Parts(lines, cost);
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             largest.context->Allocate(DType::kInt32, {parts, room}));

    workspace.parallel().ForParts(parts, [&](int64_t part) {
      pixels.ForEachBand(
          lines * part / parts, lines * (part + 1) / parts, [&](const Pixels::Band& band) {
            const kernels::IntegerDepthwise problem = problem_of(band.part, band.input_pixel);
            for (int64_t line = band.begin; line < band.end; line += problem.BandLines()) {
              Finish(filters, pixels,
                     {band.part, band.output_pixel + line * problem.windows.x.output, 0,
                      problem.Run(line, std::min(line + problem.BandLines(), band.end),
                                  scratch.mutable_data<int32_t>() + part * room)});
            }
          });
    });
    return absl::OkStatus();
  }

  const DType to_;
  const int zero_;
  const bool centred_;
};

template Factory Make<IntegerConv>;

}  // namespace ragtime::ops
