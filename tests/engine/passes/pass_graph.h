// Builds small graphs, and runs passes on them.

#ifndef RAGTIME_TESTS_ENGINE_PASSES_PASS_GRAPH_H_
#define RAGTIME_TESTS_ENGINE_PASSES_PASS_GRAPH_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <vector>

#include "engine/passes/passes.h"
#include "engine/passes/validate.h"
#include "tests/engine/graph_builder.h"

namespace ragtime {

using Pass = void (*)(Graph&);
using Ops = std::vector<std::string>;

// Returns the operators of a graph's nodes, in order.
inline Ops OpsOf(const Graph& graph) {
  Ops ops;
  for (const Node& node : graph.nodes) ops.push_back(node.op);
  return ops;
}

// Runs the passes in order. As Rewrite does, it drops the dead nodes and validates after each.
inline Graph After(Graph graph, std::initializer_list<Pass> passes) {
  Must(Validate(graph, {}));
  for (const Pass pass : passes) {
    pass(graph);
    DropDead(graph);
    Must(Validate(graph, {}));
  }
  return graph;
}

// These give the passes that take more arguments the signature of a Pass.
inline constexpr int64_t kAmpleAllowance = 1 << 30;

inline void FoldAll(Graph& graph) {
  int64_t allowance = kAmpleAllowance;
  Must(FoldConstants(graph, {}, Folding::kAll, allowance));
}

inline void FoldAllButDequantize(Graph& graph) {
  int64_t allowance = kAmpleAllowance;
  Must(FoldConstants(graph, {}, Folding::kKeepQuantized, allowance));
}

inline void FuseProductsOnHost(Graph& graph) { FuseProducts(graph, {}); }
inline void FuseQuantizeOnHost(Graph& graph) { FuseQuantize(graph, {}); }
inline void FoldThresholdsOnHost(Graph& graph) { FoldThresholds(graph, {}); }

// Runs all the passes that suit any device, in the order of passes.cc.
inline Graph Rewritten(Graph graph) {
  Must(Validate(graph, {}));
  int64_t allowance = kAmpleAllowance;
  Must(Rewrite(graph, {}, allowance));
  return graph;
}

// A GraphBuilder with the patterns that exporters write.
class PatternBuilder : public GraphBuilder {
 public:
  ValueId Floats(const Shape& shape) { return Input("x", DType::kFloat32, shape); }
  ValueId Scalar(float value) { return Constant(Tensor::Of<float>({}, {value})); }

  ValueId Transpose(ValueId x, const Shape& order) {
    return (*this)("Transpose", {x}, {{"perm", order}});
  }

  ValueId Centred(ValueId x, int64_t axis) {
    return (*this)("Sub", {x, (*this)("ReduceMean", {x, List({axis})})});
  }

  // Divides `centred` by the standard deviation, which is computed from `centred_again`.
  ValueId Normalized(ValueId centred, ValueId centred_again, int64_t axis) {
    PatternBuilder& g = *this;
    const ValueId variance =
        g("ReduceMean", {g("Mul", {centred_again, centred_again}), List({axis})});
    return g("Div", {centred, g("Sqrt", {g("Add", {variance, Scalar(1e-5F)})})});
  }

  ValueId LayerNorm(ValueId x, int64_t axis) {
    const ValueId centred = Centred(x, axis);
    return Normalized(centred, centred, axis);
  }

  // This is GELU only with the default `divisor`.
  ValueId Gelu(ValueId x, float divisor = 1.4142135F) {
    PatternBuilder& g = *this;
    const ValueId gate = g("Add", {g("Erf", {g("Div", {x, Scalar(divisor)})}), Scalar(1)});
    return g("Mul", {g("Mul", {x, gate}), Scalar(0.5F)});
  }

  ValueId Swish(ValueId x) { return (*this)("Mul", {x, (*this)("Sigmoid", {x})}); }

  ValueId Attention(ValueId q, ValueId transposed_k, ValueId v,
                    const std::vector<ValueId>& masks = {}, int64_t softmax_axis = -1) {
    PatternBuilder& g = *this;
    ValueId scores = g("Mul", {g("MatMul", {q, transposed_k}), Scalar(0.25F)});
    for (const ValueId mask : masks) scores = g("Add", {scores, mask});
    return g("MatMul", {g("Softmax", {scores}, {{"axis", softmax_axis}}), v});
  }

  ValueId Int8Weights(const Shape& shape) {
    return Constant(Tensor::Of<int8_t>(shape, std::vector<int8_t>(CountElements(shape), 3)));
  }
  ValueId Dequantize(ValueId x) { return (*this)("DequantizeLinear", {x, Scalar(0.5F)}); }
  ValueId Quantize(ValueId x) {
    return (*this)("QuantizeLinear", {x, Scalar(0.5F), Constant(Tensor::Of<int8_t>({}, {0}))});
  }

  // A 3x3 convolution of the signs of `x`. It is binary if `magnitude` is 1, since its weights are
  // otherwise 1 and -magnitude.
  ValueId ConvOfSigns(ValueId x, int64_t channels, float magnitude = 1) {
    std::vector<float> weights(channels * channels * 9, 1);
    for (size_t i = 0; i < weights.size(); i += 2) weights[i] = -magnitude;
    const ValueId filters = Constant(Tensor::Of<float>({channels, channels, 3, 3}, weights));
    return (*this)("Conv", {(*this)("Sign", {x}), filters});
  }
};

class PassTest : public testing::Test {
 protected:
  static constexpr int64_t kAny = GraphBuilder::kAny;

  PatternBuilder g;
};

}  // namespace ragtime

#endif  // RAGTIME_TESTS_ENGINE_PASSES_PASS_GRAPH_H_
