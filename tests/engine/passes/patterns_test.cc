// Each pass alone: the pattern that it rewrites, and the near misses that it must leave.

#include "engine/framework/fused.h"
#include "engine/gradients/differentiate.h"
#include "tests/engine/passes/pass_graph.h"

namespace ragtime {
namespace {

using testing::Contains;
using testing::Not;
using PatternsTest = PassTest;

void ExpectUnchanged(const Graph& graph, Pass pass) {
  EXPECT_EQ(OpsOf(After(graph, {pass})), OpsOf(After(graph, {DropDead})));
}

TEST_F(PatternsTest, FoldsWhatDependsOnNoInput) {
  const ValueId x = g.Floats({kAny, 4});
  const Graph graph = g.Build({g("Add", {x, g("Neg", {g.Scalar(2)})})});
  const Graph folded = After(graph, {FoldAll});
  ASSERT_EQ(OpsOf(folded), Ops{"Add"});
  EXPECT_EQ(folded.info(folded.nodes[0].inputs[1]).tensor->DoubleAt(0), -2);
}

TEST_F(PatternsTest, DoesNotFoldAResultThatIsMuchLargerThanItsInputs) {
  ExpectUnchanged(g.Build({g("Expand", {g.Scalar(1), g.List({4096, 4096})})}), FoldAll);
}

TEST_F(PatternsTest, StopsFoldingWhenTheAllowanceIsSpent) {
  Graph graph = g.Build({g("Abs", {g("Neg", {g.Weights({100})})})});
  int64_t allowance = 500;  // Each result takes 400 bytes.
  Must(FoldConstants(graph, {}, Folding::kAll, allowance));
  EXPECT_EQ(OpsOf(graph), Ops{"Abs"});
  EXPECT_EQ(allowance, 100);
}

TEST_F(PatternsTest, DropsOnlyTheNodesThatChangeNothing) {
  const ValueId x = g.Floats({kAny, 4, 4});
  const auto cast = [&](DType to) { return g("Cast", {x}, {{"to", static_cast<int64_t>(to)}}); };
  const ValueId same = g.Transpose(g("Identity", {cast(DType::kFloat32)}), {0, 1, 2});
  const Graph graph = After(g.Build({same}), {DropIdentities});
  EXPECT_EQ(OpsOf(graph), Ops{});
  EXPECT_EQ(graph.outputs[0].value, x);
  // This Transpose keeps the shape, but moves the elements.
  ExpectUnchanged(g.Build({g.Transpose(x, {0, 2, 1}), cast(DType::kInt32)}), DropIdentities);
}

TEST_F(PatternsTest, MergesOnlyEqualAndPureNodes) {
  const ValueId x = g.Floats({kAny, 4});
  const auto softmax = [&](int64_t axis) { return g("Softmax", {x}, {{"axis", axis}}); };
  EXPECT_EQ(OpsOf(After(g.Build({softmax(1), softmax(1)}), {MergeDuplicates})), Ops{"Softmax"});
  ExpectUnchanged(g.Build({softmax(0), softmax(1)}), MergeDuplicates);
  ExpectUnchanged(g.Build({g("RandomUniformLike", {x}), g("RandomUniformLike", {x})}),
                  MergeDuplicates);
}

TEST_F(PatternsTest, ComposesTransposesInTheirOrder) {
  const ValueId y = g.Transpose(g.Transpose(g.Floats({2, 3, 4}), {1, 0, 2}), {0, 2, 1});
  const Graph graph = After(g.Build({y}), {MergeTransposes});
  ASSERT_EQ(OpsOf(graph), Ops{"Transpose"});
  EXPECT_EQ(graph.nodes[0].Get("perm", Shape()), (Shape{1, 2, 0}));
}

TEST_F(PatternsTest, SimplifiesAReshapeOnlyToItsOwnInputsSizes) {
  const ValueId x = g.Floats({kAny, 6});
  const auto reshape_like = [&](ValueId like) {
    const ValueId rows = g("Gather", {g("Shape", {like}), g.List({0})});
    return g("Reshape", {x, g("Concat", {rows, g.List({2, 3})}, {{"axis", int64_t{0}}})});
  };
  const Graph graph = After(g.Build({reshape_like(x)}), {SimplifyReshapes});
  ASSERT_EQ(OpsOf(graph), Ops{"Reshape"});
  EXPECT_EQ(graph.info(graph.nodes[0].inputs[1]).StaticElements(), (Shape{0, 2, 3}));
  ExpectUnchanged(g.Build({reshape_like(g.Floats({kAny, 6}))}), SimplifyReshapes);
}

TEST_F(PatternsTest, FusesLayerNormWithItsScaleAndBias) {
  const ValueId x = g.Floats({kAny, kAny, 8});
  const ValueId scale = g.Weights({8});
  const ValueId bias = g.Weights({8});
  const ValueId y = g("Add", {g("Mul", {g.LayerNorm(x, -1), scale}), bias});
  const Graph graph = After(g.Build({y}), {FuseLayerNorm});
  ASSERT_EQ(OpsOf(graph), Ops{"LayerNormalization"});
  EXPECT_EQ(graph.nodes[0].inputs, (std::vector{x, scale, bias}));
  EXPECT_EQ(graph.nodes[0].Get("epsilon", 0.0F), 1e-5F);
}

TEST_F(PatternsTest, LeavesANormOverAnInnerAxis) {
  ExpectUnchanged(g.Build({g.LayerNorm(g.Floats({kAny, kAny, 8}), 1)}), FuseLayerNorm);
}

TEST_F(PatternsTest, FusesGeluOnlyWithItsOwnConstants) {
  const ValueId x = g.Floats({kAny, 8});
  EXPECT_EQ(OpsOf(After(g.Build({g.Gelu(x)}), {FuseGelu})), Ops{"Gelu"});
  ExpectUnchanged(g.Build({g.Gelu(x, /*divisor=*/1.5F)}), FuseGelu);
}

TEST_F(PatternsTest, FusesSwishOnlyIfAValueGatesItself) {
  const ValueId x = g.Floats({kAny, 8});
  const ValueId y = g("Mul", {g("Sigmoid", {g("Mul", {x, g.Scalar(1.75F)})}), x});
  const Graph graph = After(g.Build({y}), {FuseSwish});
  ASSERT_EQ(OpsOf(graph), Ops{"Swish"});
  EXPECT_EQ(graph.nodes[0].Get("alpha", 0.0F), 1.75F);
  ExpectUnchanged(g.Build({g("Mul", {x, g("Sigmoid", {g.Floats({kAny, 8})})})}), FuseSwish);
}

TEST_F(PatternsTest, FusesAttentionWithItsScaleMaskAndTransposes) {
  const ValueId x = g.Floats({1, kAny, 8});
  const ValueId mask = g.Floats({1, 1, kAny});
  const ValueId y = g.Transpose(g.Attention(x, g.Transpose(x, {0, 2, 1}), x, {mask}), {1, 0, 2});
  const Graph graph = After(g.Build({y}), {FuseAttention});
  ASSERT_EQ(OpsOf(graph), Ops{"ragtime.Attention"});
  const Node& attention = graph.nodes[0];
  EXPECT_EQ(attention.inputs, (std::vector{x, x, x, mask}));
  EXPECT_EQ(attention.Get("scale", 0.0F), 0.25F);
  EXPECT_EQ(attention.Get("k_order", Shape()), (Shape{0, 2, 1}));
  EXPECT_EQ(attention.Get("output_order", Shape()), (Shape{1, 0, 2}));
}

TEST_F(PatternsTest, LeavesASoftmaxOverTheQueries) {
  const ValueId x = g.Floats({1, kAny, 8});
  const ValueId y = g.Attention(x, g.Transpose(x, {0, 2, 1}), x, {}, /*softmax_axis=*/1);
  ExpectUnchanged(g.Build({y}), FuseAttention);
}

TEST_F(PatternsTest, FusesAMatMulWithItsBiasResidualAndActivation) {
  const ValueId x = g.Floats({kAny, 8});
  const ValueId bias = g.Weights({8});
  const ValueId linear = g("Add", {g("MatMul", {x, g.Weights({8, 8})}), bias});
  const Graph graph = After(g.Build({g("Relu", {g("Add", {linear, x})})}), {FuseProductsOnHost});
  ASSERT_EQ(OpsOf(graph), Ops{ops::kLinear});
  EXPECT_EQ(graph.nodes[0].input(ops::kBias), bias);
  EXPECT_EQ(graph.nodes[0].input(ops::kResidual), x);
  EXPECT_TRUE(graph.nodes[0].attributes.contains(ops::kActivation));
}

TEST_F(PatternsTest, LeavesWhatALinearCannotAbsorb) {
  const ValueId x = g.Floats({kAny, 8});
  const ValueId product = g("MatMul", {x, g.Weights({8, 8})});
  const ValueId activated = g("Relu", {product});
  // Another reader needs the product without the activation.
  EXPECT_EQ(OpsOf(After(g.Build({activated, product}), {FuseProductsOnHost})),
            (Ops{ops::kLinear, "Relu"}));
  // A Linear adds its bias before its activation, and not after it.
  const ValueId shifted = g("Add", {activated, g.Weights({8})});
  EXPECT_EQ(OpsOf(After(g.Build({shifted}), {FuseProductsOnHost})), (Ops{ops::kLinear, "Add"}));
  ExpectUnchanged(g.Build({g("MatMul", {x, g.Floats({8, 8})})}), FuseProductsOnHost);
}

TEST_F(PatternsTest, StaysInNhwcBetweenConvolutions) {
  const auto conv = [&](ValueId x) { return g("Conv", {x, g.Weights({4, 4, 3, 3})}); };
  const ValueId y = conv(g("Relu", {conv(g.Floats({1, 4, kAny, kAny}))}));
  EXPECT_EQ(OpsOf(After(g.Build({y}), {MoveChannelsLast})),
            (Ops{"Transpose", ops::kConv, "Relu", ops::kConv, "Transpose"}));
}

TEST_F(PatternsTest, FusesAQdqMatMulOnlyIfBothOperandsAreQuantised) {
  const ValueId weights = g.Dequantize(g.Int8Weights({8, 4}));
  const ValueId y = g("MatMul", {g.Dequantize(g.Input("x", DType::kInt8, {kAny, 8})), weights});
  EXPECT_EQ(OpsOf(After(g.Build({y}), {FuseQdqProducts})), Ops{ops::kIntegerLinear});
  ExpectUnchanged(g.Build({g("MatMul", {g.Floats({kAny, 8}), weights})}), FuseQdqProducts);
}

TEST_F(PatternsTest, SinksADequantizeOnlyPastNodesThatPickElements) {
  const ValueId x = g.Dequantize(g.Input("x", DType::kInt8, {kAny, 8}));
  EXPECT_EQ(OpsOf(After(g.Build({g.Transpose(x, {1, 0})}), {SinkDequantize})),
            (Ops{"Transpose", "DequantizeLinear"}));
  ExpectUnchanged(g.Build({g("Softmax", {x})}), SinkDequantize);
}

TEST_F(PatternsTest, FusesABinaryConvOnlyIfEachFilterHasOneMagnitude) {
  const ValueId x = g.Floats({1, 8, kAny, kAny});
  EXPECT_EQ(OpsOf(After(g.Build({g.ConvOfSigns(x, 8)}), {FuseBinary})),
            (Ops{"Transpose", ops::kBinaryConv, "Transpose"}));
  ExpectUnchanged(g.Build({g.ConvOfSigns(x, 8, /*magnitude=*/2)}), FuseBinary);
}

TEST_F(PatternsTest, UsesWinogradOnlyWithoutAStride) {
  const ValueId x = g.Floats({1, 64, kAny, kAny});
  const auto ops_with_stride = [&](int64_t stride) {
    const ValueId y =
        g("Conv", {x, g.Weights({64, 64, 3, 3})}, {{"strides", Shape{stride, stride}}});
    return OpsOf(After(g.Build({y}), {MoveChannelsLast, UseWinograd}));
  };
  EXPECT_THAT(ops_with_stride(1), Contains(ops::kWinogradConv));
  EXPECT_THAT(ops_with_stride(2), Not(Contains(ops::kWinogradConv)));
}

using NarrowingTest = PassTest;

TEST_F(NarrowingTest, OnlyThePickedStepIsComputedAfterTheLastNodeThatMixesSteps) {
  const ValueId mixed = g("Softmax", {g.Floats({1, kAny, 8})}, {{"axis", int64_t{1}}});
  const ValueId hidden = g("Relu", {g("MatMul", {mixed, g.Weights({8, 4})})});
  const auto pick = [&](int64_t step) {
    return g("Gather", {hidden, g.List({step})}, {{"axis", int64_t{1}}});
  };
  const auto narrowed = [&](const std::vector<ValueId>& outputs) {
    return OpsOf(After(g.Build(outputs), {DropIdentities, NarrowToPickedStep}));
  };
  for (const int64_t step : {0, -1})
    EXPECT_EQ(narrowed({pick(step)}), (Ops{"Softmax", "Gather", "MatMul", "Relu", "Gather"}));
  EXPECT_EQ(narrowed({pick(0), hidden}), (Ops{"Softmax", "MatMul", "Relu", "Gather"}));
  EXPECT_EQ(narrowed({pick(0), pick(-1)}), (Ops{"Softmax", "MatMul", "Relu", "Gather", "Gather"}));
}

}  // namespace
}  // namespace ragtime
