// ragtime.BinaryConv, the convolution of a binary network. It runs as a GEMM on bit-packed signs.

#include <vector>

#include "engine/framework/define.h"
#include "engine/operators/conv/convolution.h"
#include "engine/operators/quantized/blocked_gemm.h"
#include "engine/operators/quantized/im2col.h"
#include "engine/operators/quantized/output_stage.h"
#include "engine/operators/quantized/quantized_gemm.h"
#include "kernels/quantized/binary_gemm.h"

namespace ragtime::ops {

// A node with thresholds writes kernels::Signs, as a UINT64 tensor, and the next BinaryConv reads
// them as they are. Both nodes must then have one group. Any other input or output is FP32.
class BinaryConv : public Convolution {
 public:
  explicit BinaryConv(NodeReader& node)
      : Convolution(node, Geometry::kConv, Packer(node)),
        tile_(*kernels::GemmTiles(isa_, kernels::Element::kBinary).back()),
        zero_sign_(static_cast<int>(node.Int("zero_sign", 0))),
        pad_value_(node.Int("pad_value", 0)) {}

  DType OutputType(ValueInfos in, int /*output*/) const override {
    return in[BinaryConvInput::kThresholds].present() ? DType::kUint64 : DType::kFloat32;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    ValueInfoList unpacked(in.begin(), in.end());
    if (in[kX].dtype == DType::kUint64) unpacked[kX].shape.back() = FiltersOf(in).channels;
    RAGTIME_RETURN_IF_ERROR(Convolution::Infer(unpacked, out));
    if (in[BinaryConvInput::kThresholds].present()) {
      out[0].shape.back() = kernels::SignWords(out[0].shape.back().number());
    }
    return absl::OkStatus();
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return {tile_.name, MultiplyAdds(FiltersOf(in), out[0].shape)};
  }

 private:
  static FilterPacker Packer(NodeReader& node) {
    return {fmt::format("signs, 0 as {}", node.Int("zero_sign", 0)),
            {kWeights, kBias, BinaryConvInput::kScales}};
  }

  // Returns the sizes of one group's GEMM.
  kernels::PackedGemm GemmFor(const Filters& filters) const {
    return kernels::PackedBinaryGemm(tile_, filters.taps(), filters.channels, filters.filters);
  }

  int64_t PackedSize(const Filters& filters) const override {
    return OutputStage::PackedSize(filters) + filters.groups * GemmFor(filters).size();
  }

  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override {
    const kernels::PackedGemm gemm = GemmFor(filters);
    const OutputStage::Parameters parameters = {.scales = in[BinaryConvInput::kScales].tensor,
                                                .bias = in[kBias].tensor};
    uint32_t* weights = OutputStage::Pack(filters, parameters, packed);
    for (int64_t group = 0; group < filters.groups; ++group) {
      const auto bank = FiltersOfGroup<float>(filters, *in[kWeights].tensor, group);
      for (int64_t filter = 0; filter < filters.filters; ++filter) {
        kernels::PackBinaryWeights(gemm, bank, filter, zero_sign_, weights + group * gemm.size());
      }
    }
  }

  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& workspace) const override {
    return ForEachPixels(filters, items, [&](Pixels& pixels) {
      RAGTIME_RETURN_IF_ERROR(BinarizeInputs(filters, pixels, workspace));
      return Multiply(filters, pixels, workspace);
    });
  }

  // Replaces each FP32 input with its packed signs.
  absl::Status BinarizeInputs(const Filters& filters, Pixels& pixels, Workspace& workspace) const {
    const int64_t channels = filters.channels;
    const int64_t words = kernels::SignWords(channels);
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
    return absl::OkStatus();
  }

  absl::Status Multiply(const Filters& filters, const Pixels& pixels, Workspace& workspace) const {
    const kernels::PackedGemm gemm = GemmFor(filters);
    const Im2col im2col(filters, pixels);
    const OutputStage output(isa_, kernels::SumKind::kIntegers, filters, pixels);
    const OpContext& any_item = *pixels.parts[0].context;  // All have the same thresholds.
    const auto pad = [&](absl::Span<std::byte> pixel) { FillPadding(filters, pixel); };
    const auto encode = [&](const Block& block) {
      const auto encode_part = [&](const Pixels::Part& part, int64_t begin, int64_t end) {
        const auto patches = im2col.Patches(block, part, begin, end, pad);
        uint32_t* words = block.words + (begin - block.first) * gemm.row_size();
        kernels::EncodeBinaryRows(gemm, patches.As<const kernels::Signs>(), words);
      };
      pixels.ForEachPart(block.first, block.end(), encode_part);
      return gemm.Rows(block.words, block.rows);
    };
    const auto multiply = [&](const Block& block, const kernels::EncodedRows& rows,
                              int64_t column_in_group) {
      const auto sums = gemm.Multiply(rows, block.weights, column_in_group, block.sums);
      const int64_t column = block.group * filters.filters + column_in_group;
      if (any_item.has_input(BinaryConvInput::kThresholds)) {
        StoreSigns(sums, any_item.input(BinaryConvInput::kThresholds), pixels, block.first, column);
      } else {
        output.Store(sums, /*row_scale=*/1, block.first, column);
      }
    };
    const BlockedGemm blocked = {gemm, OutputStage::Weights(filters), pixels.rows(), filters.groups,
                                 im2col.patch_stride()};
    return blocked.Run(workspace, encode, multiply);
  }

  void FillPadding(const Filters& filters, absl::Span<std::byte> pixel) const {
    if (pad_value_ == 0) return;
    const std::vector<float> values(filters.channels, static_cast<float>(pad_value_));
    kernels::TakeSigns({values.data(), 1, filters.channels}, 0,
                       reinterpret_cast<kernels::Signs*>(pixel.data()));
  }

  // Compares sums with their thresholds, and stores the signs from the output's `row` and `column`
  // on.
  void StoreSigns(kernels::Matrix<const int32_t> sums, const Tensor& thresholds,
                  const Pixels& pixels, int64_t row, int64_t column) const {
    const int64_t channels = thresholds.shape()[1];
    const int32_t* lows = thresholds.data<int32_t>() + column;
    const int64_t words = kernels::SignWords(channels);
    auto* signs =
        static_cast<kernels::Signs*>(pixels.output) + row * words + kernels::SignWords(column);
    kernels::CompareSums(tile_, sums, lows, lows + channels, signs, words);
  }

  const kernels::GemmTile& tile_;
  const int zero_sign_;  // With 0, the input's zeros stay zeros.
  const int64_t pad_value_;
};

std::unique_ptr<Operator> MakeBinaryConv(NodeReader& node) { return Make<BinaryConv>(node); }

}  // namespace ragtime::ops
