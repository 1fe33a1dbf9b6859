// The reasons that engine/passes/passes.cc gives for its order. Each test shows a graph that the
// passes optimise fully in that order, and what is lost in another.

#include "engine/framework/fused.h"
#include "tests/engine/passes/pass_graph.h"

namespace ragtime {
namespace {

using testing::Contains;
using testing::Not;
using OrderTest = PassTest;

Ops SpecializedOps(Graph graph, DType precision) {
  Must(Specialize(graph, {.precision = precision}, /*rewrite=*/true));
  return OpsOf(graph);
}

TEST_F(OrderTest, QdqIsFusedBeforeItsWeightsAreFolded) {
  const ValueId x = g.Dequantize(g.Input("x", DType::kInt8, {kAny, 8}));
  const Graph graph = g.Build({g("MatMul", {x, g.Dequantize(g.Int8Weights({8, 4}))})});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{ops::kIntegerLinear});
  EXPECT_THAT(OpsOf(After(graph, {FoldAll, FuseQdqProducts})), Contains("MatMul"));
}

TEST_F(OrderTest, ScalesAreFoldedAndIdentitiesDroppedBeforeQdqIsFused) {
  const ValueId scale = g("Abs", {g.Scalar(0.5F)});
  const ValueId x = g("DequantizeLinear", {g.Input("x", DType::kInt8, {kAny, 8}), scale});
  const ValueId weights = g.Dequantize(g.Int8Weights({8, 4}));
  const Graph graph = g.Build(
      {g("MatMul", {g("Identity", {g.Transpose(g.Transpose(x, {1, 0}), {1, 0})}), weights})});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{ops::kIntegerLinear});
  EXPECT_THAT(
      OpsOf(After(graph, {DropIdentities, SinkDequantize, FoldAllButDequantize, FuseQdqProducts})),
      Contains("MatMul"));
  EXPECT_THAT(OpsOf(After(graph, {FoldAllButDequantize, SinkDequantize, FuseQdqProducts})),
              Contains("MatMul"));
}

TEST_F(OrderTest, TransposedInt8WeightsAreFoldedAfterSinking) {
  const ValueId x = g.Dequantize(g.Input("x", DType::kInt8, {kAny, 8}));
  const ValueId weights = g.Transpose(g.Dequantize(g.Int8Weights({4, 8})), {1, 0});
  const Graph graph = g.Build({g("MatMul", {x, weights})});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{ops::kIntegerLinear});
  EXPECT_THAT(OpsOf(After(graph, {FoldAllButDequantize, SinkDequantize, FuseQdqProducts})),
              Contains("MatMul"));
}

TEST_F(OrderTest, ConstantsAreFoldedAndIdentitiesDroppedBeforePatternsAreMatched) {
  const ValueId x = g.Floats({kAny, 8});
  const ValueId sigmoid = g("Sigmoid", {g("Mul", {x, g("Abs", {g.Scalar(2)})})});
  const Graph graph = g.Build({g("Mul", {x, g("Identity", {sigmoid})})});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{"Swish"});
  EXPECT_THAT(OpsOf(After(graph, {DropIdentities, FuseSwish})), Contains("Sigmoid"));
  EXPECT_THAT(OpsOf(After(graph, {FoldAll, FuseSwish})), Contains("Sigmoid"));
}

TEST_F(OrderTest, DuplicatesAreMergedBeforeLayerNormIsFused) {
  const ValueId x = g.Floats({kAny, 8});
  const Graph graph = g.Build({g.Normalized(g.Centred(x, -1), g.Centred(x, -1), -1)});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{"LayerNormalization"});
  EXPECT_THAT(OpsOf(After(graph, {FuseLayerNorm, MergeDuplicates})), Contains("Div"));
}

TEST_F(OrderTest, TransposesAreUnwrappedBeforeAttentionIsFused) {
  const ValueId x = g.Floats({1, 2, 5, 8});
  const ValueId stack = g.Transpose(g("Reshape", {x, g.List({2, 5, 8})}), {0, 2, 1});
  const Graph graph = g.Build({g.Attention(x, g("Reshape", {stack, g.List({1, 2, 8, 5})}), x)});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{"ragtime.Attention"});
  EXPECT_THAT(OpsOf(After(graph, {FuseAttention, UnwrapTransposes})), Contains("Transpose"));
}

TEST_F(OrderTest, ShapeNodesAreDroppedBeforeProductsAreFused) {
  const ValueId product = g("MatMul", {g.Floats({kAny, 8}), g.Weights({8, 6})});
  const ValueId rows = g("Gather", {g("Shape", {product}), g.List({0})});
  const ValueId shape = g("Concat", {rows, g.List({2, 3})}, {{"axis", int64_t{0}}});
  const Graph graph = g.Build({g("Reshape", {g("Relu", {product}), shape})});
  EXPECT_EQ(OpsOf(Rewritten(graph)), (Ops{ops::kLinear, "Reshape"}));
  EXPECT_THAT(OpsOf(After(graph, {FuseProductsOnHost, SimplifyReshapes})), Contains("Relu"));
}

TEST_F(OrderTest, LayerNormIsFusedBeforeAxesAreRenumbered) {
  const ValueId image = g("Conv", {g.Floats({1, 4, 8, 8}), g.Weights({4, 4, 3, 3})});
  const Graph graph = g.Build({g.LayerNorm(image, -1)});
  EXPECT_THAT(OpsOf(Rewritten(graph)), Contains("LayerNormalization"));
  EXPECT_THAT(OpsOf(After(graph, {MoveChannelsLast, FuseLayerNorm})),
              Not(Contains("LayerNormalization")));
}

TEST_F(OrderTest, ActivationsBecomeOneNodeBeforeProductsAreFused) {
  const ValueId product = g("MatMul", {g.Floats({kAny, 8}), g.Weights({8, 8})});
  const Graph gelu = g.Build({g.Gelu(product)});
  EXPECT_EQ(OpsOf(Rewritten(gelu)), Ops{ops::kLinear});
  EXPECT_EQ(OpsOf(After(gelu, {FuseProductsOnHost, FuseGelu})), (Ops{ops::kLinear, "Gelu"}));
  const Graph swish = g.Build({g.Swish(product)});
  EXPECT_EQ(OpsOf(Rewritten(swish)), Ops{ops::kLinear});
  EXPECT_EQ(OpsOf(After(swish, {FuseProductsOnHost, FuseSwish})), (Ops{ops::kLinear, "Swish"}));
}

TEST_F(OrderTest, MasksAreSummedBeforeAttentionIsFused) {
  const ValueId x = g.Floats({1, 5, 8});
  const std::vector masks = {g.Floats({1, 1, 5}), g.Floats({1, 5, 5})};
  const Graph graph = g.Build({g.Attention(x, g.Transpose(x, {0, 2, 1}), x, masks)});
  EXPECT_EQ(OpsOf(Rewritten(graph)), (Ops{"Add", "ragtime.Attention"}));
  EXPECT_THAT(OpsOf(After(graph, {FuseAttention, SumMasks})), Contains("Softmax"));
}

TEST_F(OrderTest, AttentionWithConstantKeysIsFusedBeforeProducts) {
  const Graph graph =
      g.Build({g.Attention(g.Floats({kAny, 8}), g.Weights({8, 5}), g.Weights({5, 8}))});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{"ragtime.Attention"});
  EXPECT_THAT(OpsOf(After(graph, {FuseProductsOnHost, FuseAttention})), Contains("Softmax"));
}

TEST_F(OrderTest, BinaryConvIsFusedBeforeTheMoveToNhwc) {
  const Graph graph = g.Build({g.ConvOfSigns(g.Floats({1, 8, kAny, kAny}), 8)});
  EXPECT_THAT(OpsOf(Rewritten(graph)), Contains(ops::kBinaryConv));
  EXPECT_THAT(OpsOf(After(graph, {MoveChannelsLast, FuseBinary})), Not(Contains(ops::kBinaryConv)));
}

TEST_F(OrderTest, ConvolutionsMoveToNhwcBeforeProductsAreFused) {
  const ValueId image = g("Conv", {g.Floats({1, 4, kAny, kAny}), g.Weights({4, 4, 3, 3})});
  const Graph graph = g.Build({g("Add", {image, g.Weights({1, 4, 1, 1})})});
  EXPECT_EQ(OpsOf(Rewritten(graph)), (Ops{"Transpose", ops::kConv, "Transpose"}));
  EXPECT_THAT(OpsOf(After(graph, {FuseProductsOnHost, MoveChannelsLast})), Contains("Add"));
}

TEST_F(OrderTest, TransposesAreMergedBeforeIdentitiesAreDropped) {
  const ValueId x = g.Floats({2, 3});
  const Graph graph = g.Build({g("Relu", {g.Transpose(g.Transpose(x, {1, 0}), {1, 0})})});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{"Relu"});
  EXPECT_THAT(OpsOf(After(graph, {DropIdentities, MergeTransposes})), Contains("Transpose"));
}

TEST_F(OrderTest, IntegerSumsBecomeFloatsBeforeProductsAreFused) {
  const ValueId sums =
      g("MatMulInteger", {g.Input("x", DType::kInt8, {kAny, 8}), g.Int8Weights({8, 4})});
  const ValueId floats = g("Cast", {sums}, {{"to", static_cast<int64_t>(DType::kFloat32)}});
  const Graph graph = g.Build({g("Relu", {floats})});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{ops::kIntegerLinear});
  EXPECT_THAT(OpsOf(After(graph, {FuseProductsOnHost, FuseIntegerProducts})), Contains("Relu"));
}

TEST_F(OrderTest, ThresholdsAreFoldedBeforeProductsAbsorbTheActivation) {
  const ValueId first = g.ConvOfSigns(g.Floats({1, 8, kAny, kAny}), 8);
  const Graph graph = g.Build({g.ConvOfSigns(g("Relu", {first}), 8)});
  // With thresholds, a sum must be at least the low bound to avoid the sign -1.
  const auto gives_negative_signs = [](const Graph& fused) {
    const Node& conv = *std::ranges::find(fused.nodes, ops::kBinaryConv, &Node::op);
    const ValueId thresholds = conv.input(ops::BinaryConvInput::kThresholds);
    constexpr int64_t kLowestSum = -8 * 3 * 3;
    return thresholds == kNoValue || fused.info(thresholds).tensor->IntAt(0) > kLowestSum;
  };
  const Graph rewritten = Rewritten(graph);
  ASSERT_EQ(OpsOf(rewritten), (Ops{"Transpose", ops::kBinaryConv, ops::kBinaryConv, "Transpose"}));
  EXPECT_FALSE(gives_negative_signs(rewritten));
  // In the other order, the thresholds would ignore the Relu.
  EXPECT_TRUE(gives_negative_signs(
      After(graph, {FuseBinary, MoveChannelsLast, MergeTransposes, DropIdentities,
                    FuseProductsOnHost, FoldThresholdsOnHost})));
}

TEST_F(OrderTest, TheReluIsAbsorbedBeforeTheQuantize) {
  const ValueId x = g.Dequantize(g.Input("x", DType::kInt8, {kAny, 8}));
  const ValueId product = g("MatMul", {x, g.Dequantize(g.Int8Weights({8, 4}))});
  const Graph graph = g.Build({g.Quantize(g("Relu", {product}))});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{ops::kIntegerLinear});
  EXPECT_THAT(OpsOf(After(graph, {FuseQdqProducts, FuseQuantizeOnHost, FuseProductsOnHost})),
              Contains("QuantizeLinear"));
}

TEST_F(OrderTest, TheIdentityThatFuseQuantizeLeavesIsDropped) {
  const Graph graph = g.Build({g.Quantize(g.Dequantize(g.Input("x", DType::kInt8, {kAny, 8})))});
  EXPECT_EQ(OpsOf(Rewritten(graph)), Ops{});
  EXPECT_EQ(OpsOf(After(graph, {FuseQuantizeOnHost})), Ops{"Identity"});
}

TEST_F(OrderTest, TheTransposesThatPassesAddAreMerged) {
  const ValueId x = g.Floats({1, 8, kAny, kAny});
  const ValueId scaled = g("Mul", {g("Sign", {x}), g.Scalar(2)});
  const ValueId other =
      g("Conv", {scaled, g.Constant(Tensor::Of<float>({1, 8, 3, 3}, std::vector<float>(72, 1)))});
  const Graph graph = g.Build({g.ConvOfSigns(x, 8), other});
  const auto readers_of_x = [&](const Graph& fused) {
    return std::ranges::count_if(fused.nodes, [&](const Node& node) { return node.input(0) == x; });
  };
  EXPECT_EQ(readers_of_x(Rewritten(graph)), 1);
  EXPECT_EQ(readers_of_x(After(graph, {MergeDuplicates, FuseBinary})), 2);
}

TEST_F(OrderTest, PrecisionIsAppliedAfterRewritingAndBeforeWinograd) {
  const Graph graph =
      g.Build({g("Conv", {g.Floats({1, 64, kAny, kAny}), g.Weights({64, 64, 3, 3})})});
  EXPECT_THAT(SpecializedOps(Rewritten(graph), DType::kFloat32), Contains(ops::kWinogradConv));
  EXPECT_THAT(SpecializedOps(Rewritten(graph), DType::kBfloat16), Contains(ops::kBfloatConv));
  EXPECT_EQ(SpecializedOps(After(graph, {}), DType::kBfloat16), Ops{"Conv"});
}

TEST_F(OrderTest, Int8IsAppliedBeforeInvertedResidualsAreFused) {
  const ValueId wide = g("Conv", {g.Floats({1, 32, kAny, kAny}), g.Weights({64, 32, 1, 1})});
  const Graph graph =
      Rewritten(g.Build({g("Conv", {wide, g.Weights({64, 1, 3, 3})}, {{"group", int64_t{64}}})}));
  EXPECT_THAT(SpecializedOps(graph, DType::kInt8), Contains(ops::kRowQuantizedLinear));
  const auto use_int8 = [](Graph& fused) { UseInt8(fused, Target()); };
  EXPECT_THAT(OpsOf(After(graph, {FuseInvertedResiduals, use_int8})),
              Contains(ops::kInvertedResidual));
}

}  // namespace
}  // namespace ragtime
