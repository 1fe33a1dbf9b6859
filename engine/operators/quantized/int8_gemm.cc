#include "engine/operators/quantized/int8_gemm.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "engine/framework/axes.h"
#include "engine/framework/fused.h"
#include "engine/operators/quantized/blocked_gemm.h"
#include "engine/operators/quantized/im2col.h"
#include "kernels/quantized/quantize_floats.h"

namespace ragtime::ops {
namespace {

// Whether every zero point of the weights is known to be the middle of their range.
bool HasSymmetricWeights(const NodeReader& node, int first_input) {
  const bool is_signed = node.input(first_input + kWeights).info.dtype == DType::kInt8;
  if (!node.has_input(first_input + IntegerInput::kWeightZeroPoint)) return is_signed;
  const Tensor* zeros = node.input(first_input + IntegerInput::kWeightZeroPoint).info.tensor;
  return zeros != nullptr &&
         std::all_of(zeros->data<uint8_t>(), zeros->data<uint8_t>() + zeros->size(),
                     [&](uint8_t zero) { return zero == (is_signed ? 0 : 128); });
}

// Returns an Im2col::FillPadding that pads with the zero point, which stands for 0.
auto PadWith(kernels::ZeroPoint zero_point) {
  return [zero_point](absl::Span<std::byte> pixel) {
    std::ranges::fill(pixel, static_cast<std::byte>(zero_point.value));
  };
}

// Converts a block's patches into the tile's encoding, in block.words.
kernels::EncodedRows EncodeBlock(const kernels::PackedGemm& gemm, const Pixels& pixels,
                                 const Im2col& im2col, const Block& block) {
  const auto encode_part = [&](const Pixels::Part& part, int64_t begin, int64_t end) {
    const int64_t row = begin - block.first;
    const kernels::ZeroPoint zero_point = Int8Gemm::InputZeroPoint(*part.context);
    FillRows(block.row_scales + row, end - begin, Int8Gemm::InputScale(*part.context));
    const auto patches = im2col.Patches(block, part, begin, end, PadWith(zero_point));
    kernels::EncodeInt8Rows(gemm, patches.As<const uint8_t>(), zero_point,
                            block.words + row * gemm.row_size());
  };
  pixels.ForEachPart(block.first, block.end(), encode_part);
  return gemm.Rows(block.words, block.rows);
}

// Does the same for a tile that reads the patches as they are. Each row's only zero point term is
// its zero point, and block.words holds nothing but those.
kernels::EncodedRows UseBlockAsItIs(const kernels::PackedGemm& gemm, const Pixels& pixels,
                                    const Im2col& im2col, const Block& block) {
  const std::byte* in_place = im2col.BlockInPlace(block);
  uint32_t* zero_points = block.words;
  const auto prepare_part = [&](const Pixels::Part& part, int64_t begin, int64_t end) {
    const int64_t row = begin - block.first;
    const kernels::ZeroPoint zero_point = Int8Gemm::InputZeroPoint(*part.context);
    FillRows(block.row_scales + row, end - begin, Int8Gemm::InputScale(*part.context));
    FillRows(zero_points + row, end - begin, static_cast<uint32_t>(zero_point.value));
    if (in_place == nullptr) im2col.Gather(block, part, begin, end, PadWith(zero_point));
  };
  pixels.ForEachPart(block.first, block.end(), prepare_part);
  const bool all_equal =
      std::memcmp(zero_points + 1, zero_points, (block.rows - 1) * sizeof(uint32_t)) == 0;
  return {
      .zero_point_terms = zero_points,
      .terms_stride = all_equal ? 0 : 1,
      .words = reinterpret_cast<const uint32_t*>(in_place != nullptr ? in_place : block.patches),
      .stride = gemm.words,
      .count = block.rows};
}

}  // namespace

Int8Gemm::Int8Gemm(NodeReader& node, const IntegerStage& stage)
    : isa_(node.isa()),
      spills_(node.Find<int64_t>(std::string(stage.prefix) + kSpills)),
      tile_(spills_ ? kernels::FastestInt8Tile(isa_)
                    : *kernels::GemmTiles(isa_, kernels::Element::kInt8).back()),
      output_type_(static_cast<DType>(node.Require<int64_t>(std::string(stage.prefix) + "to"))),
      output_zero_point_(static_cast<int>(node.Int(std::string(stage.prefix) + "zero", 0))),
      has_symmetric_weights_(HasSymmetricWeights(node, stage.first_input)) {
  // A block's kX is not the input of its depthwise convolution.
  if (node.op() == kIntegerInvertedResidual) return;
  node.RequireSameType(kX, IntegerInput::kXZeroPoint);
  node.RequireSameType(kWeights, IntegerInput::kWeightZeroPoint);
}

FilterPacker Int8Gemm::Packer() {
  return {"int8",
          {kWeights, kBias, IntegerInput::kScales, IntegerInput::kWeightZeroPoint,
           IntegerInput::kOffsets}};
}

absl::Status Int8Gemm::CheckInputs(ValueInfos in, const Dim& output_channels) const {
  for (const auto& [input, what] : {std::pair(IntegerInput::kScales, "weights' scale"),
                                    {IntegerInput::kWeightZeroPoint, "weights' zero point"},
                                    {IntegerInput::kOffsets, "bias"}}) {
    const Dim size = NumElements(in[input].shape);
    if (DefinitelyUnequal(size, 1) && DefinitelyUnequal(size, output_channels)) {
      return Invalid("its {} has shape {}, but it has {} filters", what, ToString(in[input].shape),
                     output_channels.ToString());
    }
  }
  RAGTIME_RETURN_IF_ERROR(CheckScalar(in[IntegerInput::kXScale], "its input's scale"));
  return CheckScalar(in[IntegerInput::kXZeroPoint], "its input's zero point");
}

int64_t Int8Gemm::PackedSize(const Filters& filters) const {
  return OutputStage::PackedSize(filters) + filters.groups * GemmFor(filters).size();
}

void Int8Gemm::Pack(const Filters& filters, ValueInfos in, Tensor& packed) const {
  const kernels::PackedGemm gemm = GemmFor(filters);
  uint32_t* weights = OutputStage::Pack(filters, OutputParameters(in), packed);
  for (int64_t group = 0; group < filters.groups; ++group) {
    const auto bank = FiltersOfGroup<uint8_t>(filters, *in[kWeights].tensor, group);
    for (int64_t filter = 0; filter < filters.filters; ++filter) {
      const kernels::ZeroPoint zero_point = WeightZeroPoint(in, group * filters.filters + filter);
      kernels::PackInt8Weights(gemm, bank, filter, zero_point, weights + group * gemm.size());
    }
  }
}

void Int8Gemm::PackRows(const Filters& filters, ValueInfos in, const Tensor& rows, int64_t first,
                        Tensor& packed) const {
  if (first == 0) OutputStage::Pack(filters, OutputParameters(in), packed);
  const kernels::PackedGemm gemm = GemmFor(filters);
  uint32_t* weights = packed.mutable_data<uint32_t>() + OutputStage::PackedSize(filters);
  for (int64_t row = 0; row < rows.shape()[0]; ++row) {
    kernels::PackInt8Weights(gemm, RowAsFilter<uint8_t>(rows, row), first + row,
                             WeightZeroPoint(in, first + row), weights);
  }
}

// An embedding has one zero point. With one for each filter, a reader would have to keep them too.
WeightStore::RowReader Int8Gemm::FilterReader(const Filters& filters, ValueInfos in,
                                              const Tensor& packed) const {
  const kernels::ZeroPoint zero_point = WeightZeroPoint(in, 0);
  for (int64_t filter = 1; filter < filters.filters; ++filter) {
    if (WeightZeroPoint(in, filter).value != zero_point.value) return nullptr;
  }
  return [packed, zero_point, gemm = GemmFor(filters), depth = filters.depth(),
          start = OutputStage::PackedSize(filters)](int64_t filter, std::byte* to) {
    kernels::UnpackInt8Weights(gemm, packed.data<uint32_t>() + start, depth, filter, zero_point,
                               reinterpret_cast<uint8_t*>(to));
  };
}

absl::Status Int8Gemm::Run(const Filters& filters, const Pixels& pixels,
                           Workspace& workspace) const {
  const kernels::PackedGemm gemm = GemmFor(filters);
  const Im2col im2col(filters, pixels, tile_.run());
  const OutputStage output = OutputStageFor(filters, pixels);
  const bool is_signed = pixels.parts[0].x.dtype() == DType::kInt8;
  const auto encode = [&](const Block& block) {
    if (kernels::NeedsNoEncoding(gemm, is_signed))
      return UseBlockAsItIs(gemm, pixels, im2col, block);
    return EncodeBlock(gemm, pixels, im2col, block);
  };
  const auto multiply = [&](const Block& block, const kernels::EncodedRows& rows, int64_t column) {
    output.MultiplyAndStore(gemm, block, rows, column);
  };
  const BlockedGemm blocked = {gemm, OutputStage::Weights(filters), pixels.rows(), filters.groups,
                               im2col.patch_stride()};
  return blocked.Run(workspace, encode, multiply);
}

int64_t Int8Gemm::ScratchForRows(const Filters& filters) const {
  return kernels::PackedGemm::kMostBlockRows *
         (kernels::kSumsWidth + 1 + GemmFor(filters).row_size());
}

void Int8Gemm::RunOnRows(const Filters& filters, kernels::Matrix<const uint8_t> x,
                         kernels::ZeroPoint zero_point, const Pixels& output,
                         uint32_t* scratch) const {
  constexpr int64_t kRows = kernels::PackedGemm::kMostBlockRows;
  const kernels::PackedGemm gemm = GemmFor(filters);
  const OutputStage stage = OutputStageFor(filters, output);
  const bool in_place =
      kernels::NeedsNoEncoding(gemm, zero_point.is_signed) && x.row_stride == 4 * gemm.words;
  const auto zero = static_cast<uint32_t>(zero_point.value);
  Block block = {.weights = OutputStage::Weights(filters),
                 .words = scratch + kRows * (kernels::kSumsWidth + 1),
                 .row_scales = reinterpret_cast<float*>(scratch + kRows * kernels::kSumsWidth),
                 .sums = reinterpret_cast<int32_t*>(scratch)};
  FillRows(block.row_scales, kRows, 1.0F);
  for (; block.first < x.rows; block.first += kRows) {
    block.rows = std::min(kRows, x.rows - block.first);
    const uint8_t* from = &x(block.first, 0);
    kernels::EncodedRows rows = {&zero, 0, reinterpret_cast<const uint32_t*>(from), gemm.words,
                                 block.rows};
    if (!in_place) {
      kernels::EncodeInt8Rows(gemm, {from, block.rows, x.columns, x.row_stride}, zero_point,
                              block.words);
      rows = gemm.Rows(block.words, block.rows);
    }
    for (int64_t column = 0; column < gemm.columns; column += kernels::kSumsWidth)
      stage.MultiplyAndStore(gemm, block, rows, column);
  }
}

float Int8Gemm::InputScale(const OpContext& item) {
  if (!item.has_input(IntegerInput::kXScale)) return 1;
  return *item.input(IntegerInput::kXScale).data<float>();
}

kernels::ZeroPoint Int8Gemm::InputZeroPoint(const OpContext& item) {
  const bool is_signed = item.input(kX).dtype() == DType::kInt8;
  if (!item.has_input(IntegerInput::kXZeroPoint)) return {is_signed, 0};
  return {is_signed, static_cast<int>(item.input(IntegerInput::kXZeroPoint).IntAt(0))};
}

kernels::ZeroPoint Int8Gemm::WeightZeroPoint(ValueInfos in, int64_t output_channel) {
  const bool is_signed = in[kWeights].dtype == DType::kInt8;
  const Tensor* zeros = in[IntegerInput::kWeightZeroPoint].tensor;
  if (zeros == nullptr) return {is_signed, 0};
  return {is_signed, static_cast<int>(zeros->IntAt(output_channel % zeros->size()))};
}

OutputStage::Parameters Int8Gemm::OutputParameters(ValueInfos in) {
  return {.offsets = in[IntegerInput::kOffsets].tensor,
          .scales = in[IntegerInput::kScales].tensor,
          .bias = in[kBias].tensor};
}

OutputStage Int8Gemm::OutputStageFor(const Filters& filters, const Pixels& pixels) const {
  return {isa_, kernels::SumKind::kIntegers, filters, pixels, output_zero_point_};
}

kernels::PackedGemm Int8Gemm::GemmFor(const Filters& filters) const {
  return kernels::PackedInt8Gemm(tile_, filters.depth(), filters.filters, has_symmetric_weights_,
                                 spills_.value_or(0));
}

}  // namespace ragtime::ops
