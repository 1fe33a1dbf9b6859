#include <algorithm>

#include "engine/framework/define.h"
#include "engine/operators/quantized/narrow_convolution.h"
#include "kernels/quantized/signs.h"

namespace ragtime::ops {

// A convolution of signs. The input is FP32, or else the kernels::Signs of another such node, as
// UINT64. The output is such words if there are thresholds: a row of lows and a row of highs.
// Either way there must then be only one group.
class BinaryConv : public NarrowConvolution {
 public:
  explicit BinaryConv(NodeReader& node)
      : NarrowConvolution(node, kernels::Element::kSigns,
                          fmt::format("signs, 0 as {}", node.Int("zero_sign", 0)),
                          {kWeights, kBias, kScales}),
        zero_sign_(static_cast<int>(node.Int("zero_sign", 0))),
        pad_value_(node.Int("pad_value", 0)) {}

  DType OutputType(ValueInfos in, int /*output*/) const override {
    return in[kThresholds].present() ? DType::kUint64 : DType::kFloat32;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    ValueInfoList unpacked(in.begin(), in.end());
    if (in[kX].dtype == DType::kUint64) unpacked[kX].shape.back() = FiltersOf(in).channels;
    RAGTIME_RETURN_IF_ERROR(NarrowConvolution::Infer(unpacked, out));
    if (in[kThresholds].present())
      out[0].shape.back() = kernels::SignWords(out[0].shape.back().number());
    return absl::OkStatus();
  }

 private:
  kernels::PackedGemm ProductOf(const Filters& filters) const override {
    return kernels::SignProduct(tile_, filters.taps(), filters.channels, filters.filters);
  }

  void PackFilter(const Filters& filters, ValueInfos in, int64_t filter,
                  uint32_t* weights) const override {
    const auto [bank, packed] = GroupOf<float>(filters, in, filter, weights);
    kernels::PackSigns(ProductOf(filters), bank, filter % filters.filters, zero_sign_, packed);
  }

  void FillPadding(const Filters& filters, const OpContext& /*call*/,
                   absl::Span<std::byte> pixel) const override {
    if (pad_value_ == 0) return;
    const std::vector<float> values(filters.channels, static_cast<float>(pad_value_));
    kernels::TakeSigns({values.data(), 1, filters.channels}, 0,
                       reinterpret_cast<kernels::Signs*>(pixel.data()));
  }

  void Encode(const kernels::PackedGemm& product, const OpContext& /*call*/,
              kernels::Matrix<const std::byte> patches, uint32_t* words) const override {
    kernels::EncodeSigns(product, patches.As<const kernels::Signs>(), words);
  }

  std::optional<kernels::WordScaling> ScalingOf(const Filters& /*filters*/,
                                                const Pixels& /*pixels*/, const Block& /*block*/,
                                                int64_t /*column*/) const override {
    return std::nullopt;
  }

  void Finish(const Filters& filters, const Pixels& pixels, const Sums& sums) const override {
    const OpContext& context = *sums.part.context;
    if (!context.has_input(kThresholds)) return NarrowConvolution::Finish(filters, pixels, sums);
    const int32_t* lows = context.input(kThresholds).data<int32_t>() + sums.column;
    const int64_t words = kernels::SignWords(filters.columns());
    kernels::CompareSums(tile_, sums.values, lows, lows + filters.columns(),
                         static_cast<kernels::Signs*>(pixels.output) + sums.row * words +
                             kernels::SignWords(sums.column),
                         words);
  }

  absl::Status Convolve(const Filters& filters, Pixels& pixels,
                        Workspace& workspace) const override {
    const int64_t channels = filters.channels, words = kernels::SignWords(channels);
    for (Pixels::Part& part : pixels.parts) {
      if (part.x.dtype() == DType::kUint64) continue;
      const Tensor x = part.x;
      const int64_t rows = x.size() / channels;
      RAGTIME_ASSIGN_OR_RETURN(
          part.x,
          part.context->Allocate(DType::kUint64, {rows / filters.groups, filters.groups * words}));
      workspace.parallel().For(rows, channels, [&](int64_t begin, int64_t end) {
        kernels::TakeSigns({x.data<float>() + begin * channels, end - begin, channels}, zero_sign_,
                           part.x.mutable_data<kernels::Signs>() + begin * words);
      });
    }
    return NarrowConvolution::Convolve(filters, pixels, workspace);
  }

  const int zero_sign_;  // 0 keeps the input's zeros.
  const int64_t pad_value_;
};

template Factory Make<BinaryConv>;

}  // namespace ragtime::ops
