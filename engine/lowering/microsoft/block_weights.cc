// Expands the matrix multiplications whose weights are quantised by blocks.

#include <numeric>

#include "engine/framework/deferred.h"
#include "engine/framework/fused.h"
#include "engine/framework/narrow_weights.h"
#include "engine/lowering/expansion.h"
#include "kernels/tiling.h"

namespace ragtime {
namespace {

enum NBitsInput {
  kNBitsRows,
  kNBitsWeights,
  kNBitsScales,
  kNBitsZeroPoints,
  kNBitsGroups,
  kNBitsBias
};

// GPTQ quantises the most important features first, and g_idx gives each feature's block. Sorting
// the features by that makes the blocks contiguous. This changes `rows` and `weights` alike.
void SortByGroup(Expansion& e, const StoredBlocks& stored, ValueId& rows, ValueId& weights) {
  const Tensor groups = e.StoredConstant(e.input(kNBitsGroups));
  const Tensor* packed = e.info(weights).tensor;
  const int64_t row_bytes = kernels::RoundUp(stored.depth, stored.block_size) * stored.bits / 8;
  if (!groups.present() || groups.size() != stored.depth || packed == nullptr ||
      packed->dtype() != DType::kUint8 || packed->size() != stored.columns * row_bytes) {
    return e.Fail(Invalid("its weights and g_idx must be constants that fit K and N"));
  }
  Shape order(stored.depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t k) { return groups.IntAt(k); });
  for (int64_t k = 0; k < stored.depth; ++k) {
    if (groups.IntAt(order[k]) != k / stored.block_size)
      return e.Fail(Unsupported("g_idx must give block_size features to each block but the last"));
  }
  if (std::ranges::is_sorted(order)) return;
  const auto reorder = [order, bits = stored.bits](const Tensor& from, int64_t /*first*/,
                                                   const WeightBudget& /*budget*/) {
    std::string bytes(from.size(), '\0');
    for (int64_t start = 0; start < from.size(); start += from.shape()[1]) {
      for (int64_t k = 0; k < std::ssize(order); ++k) {
        const int code =
            from.data<uint8_t>()[start + order[k] * bits / 8] >> (order[k] * bits % 8) &
            ((1 << bits) - 1);
        bytes[start + k * bits / 8] |= static_cast<char>(code << (k * bits % 8));
      }
    }
    return Tensor::FromBytes(DType::kUint8, from.shape(), std::move(bytes));
  };
  weights = e.Constant(
      DeferMap(packed->Reshaped({stored.columns, row_bytes}), DType::kUint8,
               fmt::format("{} bits sorted by {}", stored.bits, IdentityOf(groups)), reorder));
  const std::string failure = "the length of its rows is not K";
  rows = e("Gather",
           {rows, e("ragtime.Require",
                    {e.List(order), e("Equal", {e.Size(rows, -1), e.Int(stored.depth)})},
                    {{"failure", failure}})},
           {{"axis", int64_t{-1}}});
}

// HQQ's zero points are floats. The product takes the default zero point in their place, and this
// returns what that leaves out: for each block, the sum of its features times a constant.
ValueId ZeroPointCorrection(Expansion& e, const StoredBlocks& stored, ValueId rows) {
  const int64_t blocks = kernels::CeilDiv(stored.depth, stored.block_size);
  const auto by_column = [&](int input) {
    return e.Reshape(e.input(input), {stored.columns, blocks});
  };
  const ValueId shifts =
      e("Sub", {e.Scalar(static_cast<float>(1 << (stored.bits - 1))), by_column(kNBitsZeroPoints)});
  const ValueId block_of = e("Div", {e.Iota(e.Int(stored.depth), 1), e.Int(stored.block_size)});
  const ValueId is_in_block =
      e.Cast(e("Equal", {block_of, e.Iota(e.Int(blocks))}), DType::kFloat32);
  return e("MatMul", {e("MatMul", {rows, is_in_block}),
                      e.Transpose(e("Mul", {shifts, by_column(kNBitsScales)}), {1, 0})});
}

// Only accuracy_level 4 allows the rows to be quantised.
void MatMulNBits(Expansion& e) {
  NodeReader& node = e.reader();
  if (node.Flag("weight_prepacked")) e.Fail(Unsupported("weight_prepacked is not supported"));
  const StoredBlocks stored = {node.Int("bits", 4), node.Require<int64_t>("block_size"),
                               node.Require<int64_t>("K"), node.Require<int64_t>("N")};
  const Attributes attributes = {{"bits", stored.bits},
                                 {"block_size", stored.block_size},
                                 {"K", stored.depth},
                                 {"N", stored.columns},
                                 {"quantizes_rows", int64_t{node.Int("accuracy_level", 0) == 4}}};
  e.Fail(stored.CheckFormat());
  if (!e.status().ok()) return;
  const bool has_float_zeros = kFloats.Has(e.info(e.input(kNBitsZeroPoints)).dtype);
  std::vector<ValueId> inputs(ops::BlockInput::kCount, kNoValue);
  inputs[ops::kX] = e.input(kNBitsRows);
  inputs[ops::kWeights] = e.input(kNBitsWeights);
  inputs[ops::BlockInput::kScales] = e.input(kNBitsScales);
  inputs[ops::BlockInput::kZeroPoints] = has_float_zeros ? kNoValue : e.input(kNBitsZeroPoints);
  if (e.has_input(kNBitsGroups)) SortByGroup(e, stored, inputs[ops::kX], inputs[ops::kWeights]);
  const ValueId product = e.Plus(e(ops::kBlockLinear, inputs, attributes), e.input(kNBitsBias));
  e.Output(e.Plus(product,
                  has_float_zeros ? ZeroPointCorrection(e, stored, inputs[ops::kX]) : kNoValue));
}

// The weights stay narrow if each column has whole blocks, and otherwise become floats.
void MatMulBnb4(Expansion& e) {
  NodeReader& node = e.reader();
  node.Ignore("training_mode");
  const auto depth = node.Require<int64_t>("K"), columns = node.Require<int64_t>("N");
  const auto size = node.Require<int64_t>("block_size"), kind = node.Require<int64_t>("quant_type");
  const bool is_transposed = node.Flag("transB", true);
  const Tensor codes = e.StoredConstant(e.input(1)), scales = e.StoredConstant(e.input(2));
  if (!CheckShape({columns, depth}).ok() || size < 1 || size > kMaxElements ||
      (kind != 0 && kind != 1) || codes.dtype() != DType::kUint8 || !scales.present() ||
      codes.size() != kernels::CeilDiv(columns * depth, 2) ||
      scales.size() != kernels::CeilDiv(columns * depth, size)) {
    return e.Fail(Invalid("its weights and absmax must be constants that fit its attributes"));
  }
  if (is_transposed && depth % size == 0 &&
      StoredBlocks{4, size, depth, columns}.CheckFormat().ok()) {
    std::vector<ValueId> inputs(ops::BlockInput::kCount, kNoValue);
    inputs[ops::kX] = e.input(0);
    inputs[ops::kWeights] = e.input(1);
    inputs[ops::BlockInput::kScales] = e.input(2);
    return e.Output(e(ops::kBlockLinear, inputs,
                      {{"bits", int64_t{4}},
                       {"block_size", size},
                       {"K", depth},
                       {"N", columns},
                       {"quant_type", kind}}));
  }
  const auto read = [=](int64_t offset, absl::Span<std::byte> to) {
    auto* value = reinterpret_cast<float*>(to.data());
    for (int64_t i = offset / 4, end = i + std::ssize(to) / 4; i < end; ++i) {
      const int code = codes.data<uint8_t>()[i / 2] >> (i % 2 == 0 ? 4 : 0) & 15;
      *value++ = CodebookOf(kind)[code] * static_cast<float>(scales.DoubleAt(i / size));
    }
    return absl::OkStatus();
  };
  const std::string name = fmt::format("codes {} of kind {}, in blocks of {} with {}",
                                       IdentityOf(codes), kind, size, IdentityOf(scales));
  const ValueId weights = e.Constant(DeferRead(DType::kFloat32, {columns, depth}, name, read));
  e.Output(e("MatMul", {e.input(0), is_transposed ? e.Transpose(weights, {1, 0}) : weights}));
}

constexpr Lowering kBlockWeightTable[] = {
    {"com.microsoft.MatMulBnb4", MatMulBnb4, 3},
    {"com.microsoft.MatMulNBits", MatMulNBits, 3, 6},
};

}  // namespace

constexpr Lowerings kBlockWeightLowerings = kBlockWeightTable;

}  // namespace ragtime
