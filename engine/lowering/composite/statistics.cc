// Expands the sums, norms and losses.

#include <limits>

#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

ValueId SumOfInputs(Expansion& e) {
  ValueId sum = e.input(0);
  for (size_t i = 1; i < e.node().inputs.size(); ++i) sum = e("Add", {sum, e.input(i)});
  return sum;
}

void Sum(Expansion& e) { e.Output(SumOfInputs(e)); }

void Mean(Expansion& e) {
  e.Output(
      e("Div", {SumOfInputs(e), e.Like(static_cast<double>(e.node().inputs.size()), e.input(0))}));
}

ValueId Square(Expansion& e, ValueId x) { return e("Mul", {x, x}); }

// Sums `x` over the axes that the original node reduces.
ValueId Total(Expansion& e, ValueId x) {
  return e("ReduceSum", {x, e.input(1)}, e.AttributesBut({}));
}

void ReduceL1(Expansion& e) { e.Output(Total(e, e("Abs", {e.input(0)}))); }
void ReduceSumSquare(Expansion& e) { e.Output(Total(e, Square(e, e.input(0)))); }
void ReduceLogSum(Expansion& e) { e.Output(e("Log", {Total(e, e.input(0))})); }

// The maximum is subtracted first, unless it is infinite, so that Exp does not overflow.
void ReduceLogSumExp(Expansion& e) {
  const auto highest = [&](Attributes attributes) {
    const ValueId top = e("ReduceMax", {e.input(0), e.input(1)}, std::move(attributes));
    return e("Where", {e("IsInf", {top}), e.Like(0, top), top});
  };
  const ValueId shifted = e("Sub", {e.input(0), highest(e.AttributesBut({"keepdims"}))});
  e.Output(e("Add", {e("Log", {Total(e, e("Exp", {shifted}))}), highest(e.AttributesBut({}))}));
}

void IsInf(Expansion& e) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto equals = [&](const char* flag, double value) {
    return e("Equal",
             {e.input(0),
              e.Like(e.reader().Flag(flag, true) ? value : std::numeric_limits<double>::quiet_NaN(),
                     e.input(0))});
  };
  e.Output(e("Or", {equals("detect_positive", kInfinity), equals("detect_negative", -kInfinity)}));
}

void LpNormalization(Expansion& e) {
  const int64_t p = e.reader().Int("p", 2);
  if (p != 1 && p != 2) {
    e.Fail(Invalid("p is {}, but must be 1 or 2", p));
    return;
  }
  const ValueId norm =
      e(p == 1 ? "ReduceL1" : "ReduceL2", {e.input(0), e.List({e.reader().Int("axis", -1)})});
  const ValueId zero = e.Like(0, norm);
  e.Output(e("Where", {e("Equal", {norm, zero}), zero, e("Div", {e.input(0), norm})}));
}

void MeanVarianceNormalization(Expansion& e) {
  const ValueId axes = e.List(e.reader().Find<Shape>("axes").value_or(Shape{0, 2, 3}));
  const ValueId centred = e("Sub", {e.input(0), e("ReduceMean", {e.input(0), axes})});
  const ValueId deviation = e("Sqrt", {e("ReduceMean", {Square(e, centred), axes})});
  const ValueId epsilon = e.Like(e.reader().Float("epsilon", 1e-9F), centred);
  e.Output(e("Div", {centred, e("Add", {deviation, epsilon})}));
}

void RMSNormalization(Expansion& e) {
  const ValueId x = e.input(0);
  e.reader().Ignore("stash_type");  // The mean is always in FP32 or wider.
  int64_t axis = e.reader().Int("axis", -1);
  if (axis != -1) axis = e.AxisOf(x, axis) - e.RankOf(x);
  Shape axes;
  for (; axis < 0; ++axis) axes.push_back(axis);
  const ValueId power = e("Add", {e("ReduceMean", {Square(e, x), e.List(axes)}),
                                  e.Like(e.reader().Float("epsilon", 1e-5F), x)});
  e.Output(e("Mul", {e("Div", {x, e("Sqrt", {power})}), e.Cast(e.input(1), e.info(x).dtype)}));
}

void Hardmax(Expansion& e) {
  const bool flattens = e.node().opset < 13;
  const int64_t given = e.reader().Int("axis", flattens ? 1 : -1);
  const ValueId x = flattens ? e("Flatten", {e.input(0)}, {{"axis", given}}) : e.input(0);
  const Attributes axis = {{"axis", flattens ? int64_t{1} : given}};
  const ValueId first = e("ArgMax", {x}, axis);
  const auto filled = [&](double value, ValueId like) {
    return e("Expand", {e.Like(value, x), e("Shape", {like})});
  };
  const ValueId marked = e("ScatterElements", {filled(0, x), first, filled(1, first)}, axis);
  e.Output(flattens ? e("Reshape", {marked, e("Shape", {e.input(0)})}) : marked);
}

ValueId Loss(Expansion& e, ValueId log_probabilities) {
  enum Reduction { kMean, kSum, kNone };
  const auto reduction = e.reader().Choice<Reduction>("reduction", {"mean", "sum", "none"});
  const std::optional<int64_t> ignored = e.reader().Find<int64_t>("ignore_index");
  ValueId labels = e.Cast(e.input(1), DType::kInt64);
  const ValueId skips =
      ignored ? e("Equal", {labels, e.Int(*ignored)}) : e("Less", {labels, labels});
  const auto counted = [&](ValueId values) {
    return e("Where", {skips, e.Like(0, values), values});
  };
  labels = counted(labels);

  const ValueId picked =
      e("GatherElements", {log_probabilities, e.Unsqueeze(labels, {1})}, {{"axis", int64_t{1}}});
  const ValueId weights =
      counted(e.has_input(2) ? e("Gather", {e.input(2), labels}) : e.Like(1, picked));
  const ValueId losses =
      counted(e("Mul", {e("Neg", {e("Squeeze", {picked, e.List({1})})}), weights}));
  const auto total = [&](ValueId values) {
    return e("ReduceSum", {values}, {{"keepdims", int64_t{0}}});
  };
  if (reduction == kNone) return losses;
  if (reduction == kSum) return total(losses);
  return e("Div", {total(losses), total(weights)});
}

void NegativeLogLikelihoodLoss(Expansion& e) { e.Output(Loss(e, e.input(0))); }

void SoftmaxCrossEntropyLoss(Expansion& e) {
  const ValueId log_probabilities = e("LogSoftmax", {e.input(0)}, {{"axis", int64_t{1}}});
  e.Output(Loss(e, log_probabilities));
  e.Output(log_probabilities, 1);
}

constexpr Lowering kStatisticTable[] = {
    {"Hardmax", Hardmax, 1},
    {"IsInf", IsInf, 1},
    {"LpNormalization", LpNormalization, 1},
    {"Mean", Mean, 1, ValueInfo::kMaxList},
    {"MeanVarianceNormalization", MeanVarianceNormalization, 1},
    {"NegativeLogLikelihoodLoss", NegativeLogLikelihoodLoss, 2, 3},
    {"RMSNormalization", RMSNormalization, 2},
    {"ReduceL1", ReduceL1, 1, 2},
    {"ReduceLogSum", ReduceLogSum, 1, 2},
    {"ReduceLogSumExp", ReduceLogSumExp, 1, 2},
    {"ReduceSumSquare", ReduceSumSquare, 1, 2},
    {"SimplifiedLayerNormalization", RMSNormalization, 2},
    {"SoftmaxCrossEntropyLoss", SoftmaxCrossEntropyLoss, 2, 3, 2},
    {"Sum", Sum, 1, ValueInfo::kMaxList},
};

}  // namespace

constexpr Lowerings kStatisticLowerings = kStatisticTable;

}  // namespace ragtime
