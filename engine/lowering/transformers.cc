// Expands the fused operators that ONNX Runtime's optimiser writes for a transformer. Its attention
// operators are in attention.cc.

#include <numeric>

#include "engine/framework/fused.h"
#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

Attributes Epsilon(Expansion& e) { return {{"epsilon", e.reader().Float("epsilon", 1e-12F)}}; }

void EmbedLayerNormalization(Expansion& e) {
  enum Input {
    kIds,
    kSegmentIds,
    kWords,
    kPositions,
    kSegments,
    kScale,
    kBias,
    kMask,
    kPositionIds
  };
  e.reader().Ignore("mask_index_type");  // It says only whether anything reads that output.
  const ValueId positions =
      e.has_input(kPositionIds) ? e.input(kPositionIds) : e.Iota(e.Size(e.input(kIds), 1));
  ValueId sum = e("Add", {e("Gather", {e.input(kWords), e.input(kIds)}),
                          e("Gather", {e.input(kPositions), positions})});
  if (e.has_input(kSegmentIds))
    sum = e("Add", {sum, e("Gather", {e.input(kSegments), e.input(kSegmentIds)})});
  const ValueId mask =
      e.has_input(kMask) ? e.input(kMask) : e("Sub", {e.input(kIds), e.input(kIds)});
  e.Output(e("LayerNormalization", {sum, e.input(kScale), e.input(kBias)}, Epsilon(e)));
  e.Output(e("ReduceSum", {e.Cast(mask, DType::kInt32), e.List({1})}, {{"keepdims", int64_t{0}}}),
           1);
  e.Output(sum, 2);
}

// The bias is added before the skip connection, so that the MatMul before them can absorb both.
ValueId SkipSum(Expansion& e, int bias) {
  return e("Add", {e.Plus(e.input(0), e.input(bias)), e.input(1)});
}

// The statistics get a node of their own, which is dropped if nothing reads them.
void SkipLayerNormalization(Expansion& e) {
  const ValueId sum = SkipSum(e, 4);
  const Node norm = {.op = "LayerNormalization",
                     .inputs = {sum, e.input(2), e.input(3)},
                     .attributes = Epsilon(e)};
  e.Output(e.Add(norm, 1)[0]);
  const std::vector<ValueId> statistics = e.Add(norm, 3);
  for (const int i : {1, 2}) e.Output(statistics[i], i);
  e.Output(sum, 3);
}

void SkipSimplifiedLayerNormalization(Expansion& e) {
  const ValueId sum = SkipSum(e, 3);
  e.Output(e("RMSNormalization", {sum, e.input(2)}, Epsilon(e)));
  const ValueId power = e("ReduceMean", {e("Mul", {sum, sum}), e.List({-1})});
  e.Output(e("Sub", {power, power}), 1);
  e.Output(e("Reciprocal",
             {e("Sqrt", {e("Add", {power, e.Like(e.reader().Float("epsilon", 1e-12F), sum)})})}),
           2);
  e.Output(sum, 3);
}

void Gelu(Expansion& e) { e.Output(e("Gelu", {e.Plus(e.input(0), e.input(1))})); }

void FastGelu(Expansion& e) {
  e.Output(e("Gelu", {e.Plus(e.input(0), e.input(1))}, {{"approximate", std::string("tanh")}}));
}

void QuickGelu(Expansion& e) {
  e.Output(e("Swish", {e.input(0)}, {{"alpha", e.reader().Float("alpha", 1.702F)}}));
}

void FusedMatMul(Expansion& e) {
  const auto operand = [&](int i, const char* transposed, const char* batch_first) {
    Shape order(e.RankOf(e.input(i)));
    std::iota(order.begin(), order.end(), 0);
    const bool swaps = e.reader().Flag(transposed), rotates = e.reader().Flag(batch_first);
    if (order.size() < 2) return e.input(i);
    if (rotates) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (swaps) std::swap(order.back(), order[order.size() - 2]);
    return e.Transpose(e.input(i), order);
  };
  const ValueId product =
      e("MatMul", {operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB")});
  const float alpha = e.reader().Float("alpha", 1);
  e.Output(alpha == 1 ? product : e("Mul", {product, e.Like(alpha, product)}));
}

// Only accuracy_level 4 allows the rows to be quantised.
void MatMulNBits(Expansion& e) {
  enum Input { kA, kB, kScales, kZeroPoints, kGroups, kBias };
  if (e.has_input(kGroups) || e.reader().Flag("weight_prepacked"))
    e.Fail(Unsupported("g_idx and weight_prepacked are not supported"));
  if (kFloats.Has(e.info(e.input(kZeroPoints)).dtype))
    e.Fail(Unsupported("zero points that are floats are not supported"));
  Attributes attributes = {{"bits", e.reader().Int("bits", 4)},
                           {"quantizes_rows", int64_t{e.reader().Int("accuracy_level", 0) == 4}}};
  for (const char* name : {"K", "N", "block_size"})
    attributes[name] = e.reader().Require<int64_t>(name);
  std::vector<ValueId> inputs(ops::BlockInput::kCount, kNoValue);
  inputs[ops::kX] = e.input(kA);
  inputs[ops::kWeights] = e.input(kB);
  inputs[ops::BlockInput::kScales] = e.input(kScales);
  inputs[ops::BlockInput::kZeroPoints] = e.input(kZeroPoints);
  e.Output(e.Plus(e(ops::kBlockLinear, inputs, attributes), e.input(kBias)));
}

constexpr Lowering kTransformerTable[] = {
    {"com.microsoft.BiasGelu", Gelu, 2},
    {"com.microsoft.EmbedLayerNormalization", EmbedLayerNormalization, 1, 9, 3},
    {"com.microsoft.FastGelu", FastGelu, 1, 2},
    {"com.microsoft.FusedMatMul", FusedMatMul, 2},
    {"com.microsoft.Gelu", Gelu, 1},
    {"com.microsoft.MatMulNBits", MatMulNBits, 3, 6},
    {"com.microsoft.QuickGelu", QuickGelu, 1},
    {"com.microsoft.SkipLayerNormalization", SkipLayerNormalization, 3, 5, 4},
    {"com.microsoft.SkipSimplifiedLayerNormalization", SkipSimplifiedLayerNormalization, 3, 4, 4},
};

}  // namespace

constexpr Lowerings kTransformerLowerings = kTransformerTable;

}  // namespace ragtime
