#include "engine/framework/narrow_weights.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/status.h"

namespace ragtime {
namespace {

using kernels::FloatFormat;
using kernels::PanelWeights;

// Smaller matrices stay in the cache anyway, and narrower ones waste much of a panel.
constexpr int64_t kLeastHalves = 32 << 10;
constexpr int64_t kLeastColumns = 2 * int64_t{kernels::kPanelColumns};

// A row of a decoder's activations has a few values that are far larger than the rest. With a scale
// for each block, those cost only their own block its precision.
constexpr kernels::BlockFormat kInt8Blocks = {
    .bits = 8, .size = 64, .has_bf16_scales = true, .has_zero_points = false};

// A matrix of floats, in the orientation that can be read without a transpose.
struct FloatSource {
  FloatSource(const Tensor& stored, bool is_transposed)
      : matrix(TransposeSource(stored).value_or(stored)),
        transposed(is_transposed != TransposeSource(stored).has_value()),
        layout{matrix.shape()[transposed ? 1 : 0], matrix.shape()[transposed ? 0 : 1]} {}

  using Visit = absl::FunctionRef<absl::Status(kernels::Matrix<const float> part, int64_t row,
                                               int64_t column, std::byte* panels)>;

  // Has `visit` pack one part after another. A part's first row is a multiple of `step`.
  absl::StatusOr<NarrowWeights> Pack(const char* format, int64_t step, WeightStore& store,
                                     Visit visit) const {
    const auto fill = [&](Tensor& panels) {
      bool is_cleared = false;
      const auto pack = [&](const Tensor& rows, int64_t first) {
        if (!std::exchange(is_cleared, true)) std::memset(panels.mutable_data(), 0, layout.bytes());
        const kernels::Matrix<const float> part = {rows.data<float>(), rows.shape()[0],
                                                   rows.shape()[1]};
        return transposed ? visit(part.Transposed(), 0, first, panels.mutable_data())
                          : visit(part, first, 0, panels.mutable_data());
      };
      return ForEachBlock(matrix, transposed ? kernels::kPanelColumns : step, store.budget(), pack);
    };
    const WeightStore::Key key = {
        {&matrix}, fmt::format("{}panels of {}", transposed ? "transposed " : "", format)};
    RAGTIME_ASSIGN_OR_RETURN(
        Tensor panels, store.PrepareInBlocks(key, DType::kUint32, {layout.bytes() / 4}, fill));
    return NarrowWeights{layout, std::move(panels)};
  }

  Tensor matrix;
  bool transposed;
  PanelWeights layout;
};

// Takes out of `formats` those that some value of the tensor does not fit.
void KeepThoseThatFit(const Tensor& values, std::vector<FloatFormat>& formats) {
  std::erase_if(formats, [&](FloatFormat format) {
    return !kernels::FitsExactly(format, values.data<float>(), values.size());
  });
}

// Returns the 16-bit formats that a few rows fit. That rules out nearly all the weights that do not
// fit, before any time or memory is spent on them. One row might have been pruned to zeros.
absl::StatusOr<std::vector<FloatFormat>> LikelyFormats(const Tensor& weights,
                                                       const WeightBudget& budget) {
  constexpr int64_t kRows = 8, kMostWeights = 64 << 10;
  const int64_t first = weights.shape()[0] / 2, width = CountElements(weights.shape(), 1);
  const int64_t count = std::min({kRows, weights.shape()[0] - first, 1 + kMostWeights / width});
  RAGTIME_ASSIGN_OR_RETURN(const Tensor rows, ReadRows(weights, first, count, budget));
  std::vector formats = {FloatFormat::kBf16, FloatFormat::kFp16};
  KeepThoseThatFit(rows, formats);
  return formats;
}

int64_t CountBlocks(const StoredBlocks& stored) {
  return kernels::CeilDiv(stored.depth, stored.block_size);
}

int64_t ZeroPointBytes(const StoredBlocks& stored) {
  return kernels::CeilDiv(CountBlocks(stored) * stored.bits, 8);
}

uint8_t ValueAt(const uint8_t* packed, int64_t bits, int64_t index) {
  return packed[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

// `rows` has the weights of the columns from `first` on.
void PackColumns(const StoredBlocks& stored, const Tensor& rows, int64_t first,
                 const Tensor& scales, const Tensor& zero_points, const PanelWeights& layout,
                 std::byte* panels) {
  const int64_t blocks = CountBlocks(stored), size = stored.block_size, bits = stored.bits;
  std::vector<uint8_t> weights(blocks * size);
  for (int64_t column = first; column < first + rows.shape()[0]; ++column) {
    const uint8_t* packed = rows.data<uint8_t>() + (column - first) * rows.shape()[1];
    for (int64_t k = 0; k < blocks * size; ++k)
      weights[k] = ValueAt(packed, bits, stored.quant_type ? k ^ 1 : k);
    for (int64_t block = 0; block < blocks; ++block) {
      const int zero_point =
          zero_points.present()
              ? ValueAt(zero_points.data<uint8_t>() + column * ZeroPointBytes(stored), bits, block)
              : 1 << (bits - 1);
      kernels::PackBlock(layout, block, column, &weights[block * size],
                         scales.data<float>()[column * blocks + block], zero_point, panels);
    }
  }
}

}  // namespace

WeightStore::RowReader NarrowWeights::RowReader() const {
  return [self = *this](int64_t row, std::byte* to) {
    kernels::UnpackPanelRow(self.layout, self.panels.data(), row, reinterpret_cast<float*>(to));
  };
}

WeightStore::RowReader NarrowWeights::ColumnReader() const {
  return [self = *this](int64_t column, std::byte* to) {
    kernels::UnpackPanelColumn(self.layout, self.panels.data(), column,
                               reinterpret_cast<float*>(to));
  };
}

absl::StatusOr<FloatFormat> FormatToHold(absl::Span<const Tensor* const> weights, int64_t columns,
                                         const WeightBudget& budget) {
  int64_t count = 0;
  for (const Tensor* each : weights) count += each->dtype() == DType::kFloat32 ? each->size() : 0;
  if (count < kLeastHalves || columns < kLeastColumns) return FloatFormat::kFp32;
  std::vector formats = {FloatFormat::kBf16, FloatFormat::kFp16};
  const auto rule_out = [&](const Tensor& rows, int64_t /*first*/) {
    KeepThoseThatFit(rows, formats);
    return formats.empty() ? absl::OutOfRangeError("a weight needs more bits") : absl::OkStatus();
  };
  for (const Tensor* each : weights) {
    const absl::Status status = ForEachBlock(*each, /*step=*/1, budget, rule_out);
    if (formats.empty()) return FloatFormat::kFp32;
    RAGTIME_RETURN_IF_ERROR(status);
  }
  return formats[0];
}

bool LooksNarrow(const Tensor& weights) {
  if (weights.size() < kLeastHalves) return false;
  const auto formats =
      LikelyFormats(TransposeSource(weights).value_or(weights), /*budget=*/nullptr);
  return formats.ok() && !formats->empty();
}

absl::StatusOr<std::optional<NarrowWeights>> PrepareHalves(const Tensor& stored, bool transposed,
                                                           WeightStore& store) {
  FloatSource source(stored, transposed);
  if (stored.size() < kLeastHalves || source.layout.columns < kLeastColumns) return std::nullopt;
  RAGTIME_ASSIGN_OR_RETURN(const auto formats, LikelyFormats(source.matrix, store.budget()));
  for (const FloatFormat format : formats) {
    source.layout.floats = format;
    bool fits = true;
    const auto pack = [&](kernels::Matrix<const float> part, int64_t row, int64_t column,
                          std::byte* panels) {
      fits = kernels::FitsExactly(format, part.data, part.rows * part.columns);
      if (!fits) return absl::OutOfRangeError("a weight needs more bits");
      kernels::PackHalves(source.layout, part, row, column, panels);
      return absl::OkStatus();
    };
    absl::StatusOr<NarrowWeights> weights =
        source.Pack(format == FloatFormat::kBf16 ? "BF16" : "FP16", /*step=*/1, store, pack);
    if (fits) return weights;
  }
  return std::nullopt;
}

absl::StatusOr<NarrowWeights> QuantizeToBlocks(const Tensor& stored, bool transposed,
                                               WeightStore& store) {
  FloatSource source(stored, transposed);
  source.layout.blocks = kInt8Blocks;
  const auto pack = [&](kernels::Matrix<const float> part, int64_t row, int64_t column,
                        std::byte* panels) {
    kernels::QuantizeBlocks(source.layout, part, row, column, panels);
    return absl::OkStatus();
  };
  return source.Pack("int8 blocks", kInt8Blocks.size, store, pack);
}

// In FP4, the highest bit is the sign. NF4's values are quantiles of the normal distribution, from
// Dettmers and others, "QLoRA" (2023).
const float* CodebookOf(int64_t quant_type) {
  static constexpr auto kFp4 = [] {
    constexpr float kTwelfths[] = {0, 0.0625F, 8, 12, 4, 6, 2, 3};
    std::array<float, 16> values = {};
    for (int code = 0; code < 16; ++code)
      values[code] = kTwelfths[code % 8] / (code < 8 ? 12.0F : -12.0F);
    return values;
  }();
  static constexpr float kNf4[] = {-1.0F,         -0.696192801F, -0.525073051F,  -0.394917488F,
                                   -0.284441382F, -0.184773430F, -0.0910500363F, 0.0F,
                                   0.0795802996F, 0.160930201F,  0.246112302F,   0.337915242F,
                                   0.440709829F,  0.562617004F,  0.722956836F,   1.0F};
  return quant_type == 0 ? kFp4.data() : kNf4;
}

absl::Status StoredBlocks::CheckFormat() const {
  if (bits != 2 && bits != 4 && bits != 8)
    return Unsupported("bits is {}, but must be 2, 4 or 8", bits);
  constexpr int64_t kLargestBlock = 4096;  // The sums of a block must fit 32 bits.
  if (block_size < 16 || block_size > kLargestBlock || !std::has_single_bit<uint64_t>(block_size))
    return Unsupported("block_size is {}, but must be a power of 2 from 16 to {}", block_size,
                       kLargestBlock);
  if (depth < 1 || columns < 1 || !CheckShape({depth, columns}).ok())
    return Invalid("it cannot have {} by {} weights", depth, columns);
  return absl::OkStatus();
}

absl::StatusOr<NarrowWeights> StoredBlocks::Prepare(const ValueInfo& weights,
                                                    const ValueInfo& scales,
                                                    const ValueInfo& zero_points,
                                                    WeightStore& store) const {
  // A tied embedding has the same tensors as its product, under other shapes.
  const auto by_column = [&](const char* name, const ValueInfo& info,
                             int64_t width) -> absl::StatusOr<Tensor> {
    if (!info.present()) return Tensor();
    if (!info.is_constant()) return Unsupported("its {} must be constants", name);
    if (info.tensor->size() == columns * width) return info.tensor->Reshaped({columns, width});
    return Invalid("its {} have the shape {}, but must have {} by {} elements", name,
                   ToString(info.shape), columns, width);
  };
  const int64_t blocks = CountBlocks(*this);
  RAGTIME_ASSIGN_OR_RETURN(const Tensor stored,
                           by_column("weights", weights, blocks * block_size * bits / 8));
  RAGTIME_ASSIGN_OR_RETURN(const Tensor stored_scales, by_column("scales", scales, blocks));
  RAGTIME_ASSIGN_OR_RETURN(const Tensor stored_zeros,
                           by_column("zero points", zero_points, ZeroPointBytes(*this)));
  RAGTIME_ASSIGN_OR_RETURN(const Tensor all_scales, ReadWhole(stored_scales, store.budget()));
  RAGTIME_ASSIGN_OR_RETURN(const Tensor all_zeros, ReadWhole(stored_zeros, store.budget()));

  PanelWeights layout = {depth, columns};
  layout.blocks = {.bits = bits == 8 ? 8 : 4,
                   .size = block_size,
                   .has_bf16_scales = kernels::FitsExactly(
                       FloatFormat::kBf16, all_scales.data<float>(), all_scales.size()),
                   .has_zero_points = zero_points.present() || bits == 2,
                   .codebook = quant_type ? CodebookOf(*quant_type) : nullptr};
  const auto fill = [&](Tensor& panels) {
    std::memset(panels.mutable_data(), 0, layout.bytes());
    return ForEachBlock(stored, /*step=*/1, store.budget(), [&](const Tensor& rows, int64_t first) {
      PackColumns(*this, rows, first, all_scales, all_zeros, layout, panels.mutable_data());
      return absl::OkStatus();
    });
  };
  const WeightStore::Key key = {
      {&stored, &stored_scales, zero_points.present() ? &stored_zeros : nullptr},
      fmt::format("panels of {} bits in blocks of {}, type {}", bits, block_size,
                  quant_type.value_or(-1))};
  RAGTIME_ASSIGN_OR_RETURN(Tensor panels,
                           store.PrepareInBlocks(key, DType::kUint32, {layout.bytes() / 4}, fill));
  return NarrowWeights{layout, std::move(panels)};
}

}  // namespace ragtime
