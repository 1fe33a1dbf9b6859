// Expands the fused operators that ONNX Runtime's optimiser writes for a transformer. Its attention
// operators are in ../attention.

#include <numeric>

#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

Attributes Epsilon(Expansion& e) { return {{"epsilon", e.reader().Float("epsilon", 1e-12F)}}; }

// Without a mask, the counts are zeros.
ValueId CountRealTokens(Expansion& e, ValueId ids, ValueId mask) {
  if (mask == kNoValue) mask = e("Sub", {ids, ids});
  return e("ReduceSum", {e.Cast(mask, DType::kInt32), e.List({1})}, {{"keepdims", int64_t{0}}});
}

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
  e.Output(e("LayerNormalization", {sum, e.input(kScale), e.input(kBias)}, Epsilon(e)));
  e.Output(CountRealTokens(e, e.input(kIds), e.input(kMask)), 1);
  e.Output(sum, 2);
}

// The five quantised tables come in EmbedLayerNormalization's order, and so do their scales and
// their zero points.
void QEmbedLayerNormalization(Expansion& e) {
  enum Input { kIds, kSegmentIds, kFirstTable, kMask = 7, kFirstScale, kFirstZeroPoint = 13 };
  const auto table = [&](int i, ValueId rows = kNoValue) {
    const ValueId codes = e.input(kFirstTable + i);
    return e("DequantizeLinear", {rows != kNoValue ? e("Gather", {codes, rows}) : codes,
                                  e.input(kFirstScale + i), e.input(kFirstZeroPoint + i)});
  };
  ValueId sum = e("Add", {table(0, e.input(kIds)), table(1, e.Iota(e.Size(e.input(kIds), 1)))});
  if (e.has_input(kSegmentIds)) sum = e("Add", {sum, table(2, e.input(kSegmentIds))});
  e.Output(e("LayerNormalization", {sum, table(3), table(4)}, Epsilon(e)));
  e.Output(CountRealTokens(e, e.input(kIds), e.input(kMask)), 1);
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

constexpr Lowering kTransformerTable[] = {
    {"com.microsoft.BiasGelu", Gelu, 2},
    {"com.microsoft.EmbedLayerNormalization", EmbedLayerNormalization, 1, 9, 3},
    {"com.microsoft.FastGelu", FastGelu, 1, 2},
    {"com.microsoft.Gelu", Gelu, 1},
    {"com.microsoft.QEmbedLayerNormalization", QEmbedLayerNormalization, 1, 18, 2},
    {"com.microsoft.QuickGelu", QuickGelu, 1},
    {"com.microsoft.SkipLayerNormalization", SkipLayerNormalization, 3, 5, 4},
    {"com.microsoft.SkipSimplifiedLayerNormalization", SkipSimplifiedLayerNormalization, 3, 4, 4},
};

}  // namespace

constexpr Lowerings kTransformerLowerings = kTransformerTable;

}  // namespace ragtime
