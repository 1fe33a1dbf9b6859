// Expands the linear models and the support vector machines into matrix multiplications. Where the
// specification is silent, as it is on most of this, they follow ONNX Runtime.

#include "engine/framework/ml.h"
#include "engine/lowering/ml/parts.h"

namespace ragtime {
namespace {

// Returns the matrix that has each of the list's `count` parts as a column.
ValueId ColumnsOf(Expansion& e, const char* name, int64_t count) {
  return e.Transpose(ListInShape(e, ListAttribute(e, {name}), name, {count, -1}), {1, 0});
}

ValueId LinearScores(Expansion& e, const Tensor& intercepts, int64_t count) {
  const ValueId sums = e("MatMul", {FeatureRows(e), ColumnsOf(e, "coefficients", count)});
  return intercepts.present() ? e("Add", {sums, ListInShape(e, intercepts, "intercepts", {count})})
                              : sums;
}

void LinearRegressor(Expansion& e) {
  const ValueId scores =
      LinearScores(e, ListAttribute(e, {"intercepts"}), e.reader().Int("targets", 1));
  e.Output(Transformed(e, scores, ReadPostTransform(e)));
}

// One score for two classes is that of the second.
void LinearClassifier(Expansion& e) {
  e.reader().Ignore("multi_class");  // It says only how the model was trained.
  const Tensor labels = ListAttribute(e, {"classlabels_ints", "classlabels_strings"});
  const Tensor intercepts = ListAttribute(e, {"intercepts"});
  const PostTransform transform = ReadPostTransform(e);
  const int64_t count = LengthOf(intercepts.present() ? intercepts : labels);
  ValueId scores = LinearScores(e, intercepts, count);
  if (count == 1 && LengthOf(labels) == 2) {
    scores = WithComplement(e, scores, 0);
  } else if (count != LengthOf(labels)) {
    e.Fail(Invalid("it has {} intercepts, but {} labels", count, LengthOf(labels)));
  }
  e.Output(BestLabels(e, labels, scores));
  e.Output(Transformed(e, scores, transform), 1);
}

// Returns the kernel function of each row and each of the `count` support vectors.
ValueId KernelMatrix(Expansion& e, int64_t count) {
  enum Kind { kLinear, kPolynomial, kRadial, kSigmoid };
  const auto kind = e.reader().Choice<Kind>("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  auto parameters =
      e.reader().Find<std::vector<float>>("kernel_params").value_or(std::vector<float>());
  parameters.resize(3);
  const float gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  const ValueId x = FeatureRows(e), vectors = ColumnsOf(e, "support_vectors", count);
  if (kind == kRadial)
    return e("Exp", {e("Mul", {e(ops::kSquaredDistances, {x, vectors}), e.Scalar(-gamma)})});
  const ValueId products = e("MatMul", {x, vectors});
  if (kind == kLinear) return products;
  const ValueId scaled = e("Add", {e("Mul", {products, e.Scalar(gamma)}), e.Scalar(offset)});
  return kind == kSigmoid ? e("Tanh", {scaled}) : e("Pow", {scaled, e.Scalar(degree)});
}

void SvmRegressor(Expansion& e) {
  const int64_t count = e.reader().Int("n_supports", 0);
  for (const char* name : {"kernel_type", "kernel_params", "support_vectors"})
    e.reader().Ignore(name);
  const ValueId features = count > 0 ? KernelMatrix(e, count) : FeatureRows(e);
  ValueId scores = e("Add", {e("MatMul", {features, ColumnsOf(e, "coefficients", 1)}),
                             ListInShape(e, ListAttribute(e, {"rho"}), "rho", {1})});
  if (e.reader().Flag("one_class"))
    scores = e("Where", {e("Greater", {scores, e.Scalar(0)}), e.Scalar(1), e.Scalar(-1)});
  e.Output(Transformed(e, scores, ReadPostTransform(e)));
}

// A classifier has one machine for each pair of classes i < j, whose positive scores vote for i.
struct PairMatrices {
  Tensor weights;  // [vectors, pairs]
  Tensor votes;    // [pairs, classes]: what a positive score changes in the votes for the losers.
};

PairMatrices BuildPairMatrices(Expansion& e, const Shape& starts, const Tensor& coefficients) {
  const int64_t classes = std::ssize(starts) - 1, vectors = starts.back();
  const int64_t pairs = classes * (classes - 1) / 2;
  PairMatrices matrices = {e.Zeros(DType::kFloat32, {vectors, pairs}),
                           e.Zeros(DType::kFloat32, {pairs, classes})};
  for (int64_t i = 0, pair = 0; i < classes && e.status().ok(); ++i) {
    for (int64_t j = i + 1; j < classes; ++j, ++pair) {
      // A vector has a row of coefficients for each class but its own.
      for (const auto& [own, row] : {std::pair(i, j - 1), std::pair(j, i)}) {
        for (int64_t v = starts[own]; v < starts[own + 1]; ++v)
          matrices.weights.mutable_data<float>()[v * pairs + pair] =
              static_cast<float>(coefficients.DoubleAt(row * vectors + v));
      }
      matrices.votes.mutable_data<float>()[pair * classes + i] = 1;
      matrices.votes.mutable_data<float>()[pair * classes + j] = -1;
    }
  }
  return matrices;
}

void SvmClassifier(Expansion& e) {
  const Tensor labels = ListAttribute(e, {"classlabels_ints", "classlabels_strings"});
  const Tensor coefficients = ListAttribute(e, {"coefficients"});
  const PostTransform transform = ReadPostTransform(e);
  Shape starts = {0};
  for (const int64_t count : e.reader().Require<Shape>("vectors_per_class"))
    starts.push_back(starts.back() + std::clamp<int64_t>(count, 0, kMaxElements));
  const int64_t classes = LengthOf(labels), pairs = classes * (classes - 1) / 2;
  if (classes < 2 || std::ssize(starts) != classes + 1 || starts.back() == 0 ||
      starts.back() > kMaxElements || LengthOf(coefficients) != (classes - 1) * starts.back()) {
    return e.Fail(Invalid("its labels, vectors_per_class and coefficients do not fit each other"));
  }
  const auto for_each_pair = [&](const char* name) {
    return ListInShape(e, ListAttribute(e, {name}), name, {pairs});
  };
  const PairMatrices matrices = BuildPairMatrices(e, starts, coefficients);
  const ValueId scores =
      e("Add", {e("MatMul", {KernelMatrix(e, starts.back()), e.Constant(matrices.weights)}),
                for_each_pair("rho")});

  // If no score is positive, each class has a vote from each class before it.
  const ValueId wins = e.Cast(e("Greater", {scores, e.Scalar(0)}), DType::kFloat32);
  const ValueId votes = e("Add", {e("MatMul", {wins, e.Constant(matrices.votes)}),
                                  e.Cast(e.Iota(e.Int(classes)), DType::kFloat32)});
  e.Output(BestLabels(e, labels, votes));

  e.reader().Ignore("prob_b");
  if (ListAttribute(e, {"prob_a"}).present()) {
    const ValueId odds =
        e("Add", {e("Mul", {scores, for_each_pair("prob_a")}), for_each_pair("prob_b")});
    const ValueId coupled =
        e(ops::kCouplePairs, {e("Sigmoid", {e("Neg", {odds})})}, {{"classes", classes}});
    e.Output(Transformed(e, coupled, transform), 1);
  } else {
    e.Output(Transformed(e, classes == 2 ? WithComplement(e, scores, 0) : scores, transform), 1);
  }
}

constexpr Lowering kLinearModelTable[] = {
    {"ai.onnx.ml.LinearClassifier", LinearClassifier, 1, 1, 2},
    {"ai.onnx.ml.LinearRegressor", LinearRegressor, 1},
    {"ai.onnx.ml.SVMClassifier", SvmClassifier, 1, 1, 2},
    {"ai.onnx.ml.SVMRegressor", SvmRegressor, 1},
};

}  // namespace

constexpr Lowerings kLinearModelLowerings = kLinearModelTable;

}  // namespace ragtime
