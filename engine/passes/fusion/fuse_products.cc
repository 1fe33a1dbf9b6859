// A matrix multiplication by constant weights becomes a ragtime.Linear. That node, or a
// convolution, then absorbs the nodes after it, one at a time.

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "engine/framework/deferred.h"
#include "engine/framework/narrow_weights.h"
#include "engine/operators/elementwise/activations.h"
#include "engine/operators/matmul/epilogue.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

using enum ops::ProductInput;

using ops::kConv;
using ops::kConvTranspose;
using ops::kLinear;

bool IsWeights(const ValueInfo& info) {
  return info.is_constant() && info.dtype == DType::kFloat32 && info.tensor->size() > 0;
}

bool IsInteger(const Node& node) {
  return node.op == ops::kIntegerLinear || node.op == ops::kIntegerConv;
}

// How many inputs a fused matrix multiplication or convolution can have.
int InputCount(const Node& fused) {
  if (IsInteger(fused)) return ops::IntegerInput::kCount;
  if (fused.op == ops::kBinaryConv) return ops::BinaryConvInput::kCount;
  if (fused.op == ops::kBlockLinear) return ops::BlockInput::kCount;
  return kProductInputCount;
}

// The input into which a factor for each output channel is folded. The int8 and binary operators
// must keep their weights as they are, and have scales for this.
int InputToScale(const Node& fused) {
  if (IsInteger(fused)) return ops::IntegerInput::kScales;
  if (fused.op == ops::kBinaryConv) return ops::BinaryConvInput::kScales;
  return kWeights;
}

void StartLinear(const Graph& graph, Node& node) {
  const ValueId bias = node.input(2);
  const ValueInfo& weights = graph.info(node.inputs[1]);
  if (!IsWeights(weights) || weights.rank() != 2 || node.Get<int64_t>("transA", 0) != 0 ||
      node.Get("alpha", 1.0F) != 1)
    return;
  if (bias != kNoValue && (node.Get("beta", 1.0F) != 1 ||
                           !IsPerColumn(graph.info(bias), graph.info(node.outputs[0]), false))) {
    return;
  }
  Replace(node, kLinear, {node.inputs[0], node.inputs[1], bias},
          {{"transposed", int64_t{node.Get<int64_t>("transB", 0) != 0}}});
}

// The function sums * scales + shifts, with a scale and a shift for every column.
struct Affine {
  explicit Affine(int64_t columns) : scales(columns, 1), shifts(columns, 0) {}

  std::vector<double> scales;
  std::vector<double> shifts;
};

// Returns what a node does to its input `side`, if that is an Affine.
std::optional<Affine> AffineOf(const Graph& graph, const Node& node, int side) {
  const ValueInfo& sums = graph.info(node.inputs[side]);
  if (sums.rank() == 0 || !sums.shape.back().is_number()) return std::nullopt;
  const bool norm = node.op == "ragtime.BatchNormalization" ||
                    (node.op == "BatchNormalization" && sums.rank() == 2);
  const bool arithmetic =
      node.op == "Add" || node.op == "Mul" || (side == 0 && (node.op == "Sub" || node.op == "Div"));
  if (!norm && !arithmetic) return std::nullopt;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (i != side && !IsPerColumn(graph.info(node.inputs[i]), sums, true)) return std::nullopt;
  }

  Affine affine(sums.shape.back().number());
  for (int64_t column = 0; column < std::ssize(affine.scales); ++column) {
    const auto at = [&](int input) {
      const Tensor& values = *graph.info(node.inputs[input]).tensor;
      return values.DoubleAt(column % values.size());
    };
    double& scale = affine.scales[column];
    double& shift = affine.shifts[column];
    if (norm) {
      scale = at(1) / std::sqrt(at(4) + node.Get("epsilon", 1e-5F));
      shift = at(2) - at(3) * scale;
    } else if (node.op == "Add" || node.op == "Sub") {
      shift = node.op == "Add" ? at(1 - side) : -at(1);
    } else {
      scale = node.op == "Mul" ? at(1 - side) : 1 / at(1);
    }
    // A scale as large as an attention mask's would make the weights infinite.
    constexpr double kMostScale = 1e9;
    if (!(std::abs(scale) <= kMostScale)) return std::nullopt;
  }
  return affine;
}

class Fuser {
 public:
  Fuser(Graph& graph, const Target& target)
      : graph_(graph),
        match_(graph),
        holds_halves_(target.precision == DType::kFloat32 && target.device == nullptr) {}

  void Absorb(Node& node) {
    for (int side = 0; side < (node.op == "Add" || node.op == "Mul" ? 2 : 1); ++side) {
      const Node* product = OpenProduct(node.inputs[side]);
      if (product == nullptr) continue;
      Node fused = *product;
      fused.inputs.resize(InputCount(fused), kNoValue);
      if (!AbsorbAffine(node, side, fused) && !AbsorbResidual(node, side, fused) &&
          !AbsorbActivation(node, fused) && !StartFromBatchNorm(node, fused))
        continue;
      fused.outputs = node.outputs;
      node = std::move(fused);
      return;
    }
  }

 private:
  // Returns the fused node that computes `value`, if nothing else reads it and it has no activation
  // yet.
  const Node* OpenProduct(ValueId value) const {
    if (value == kNoValue || graph_.info(value).dtype != DType::kFloat32) return nullptr;
    for (const char* op : {kLinear, kConv, kConvTranspose, ops::kIntegerLinear, ops::kIntegerConv,
                           ops::kBinaryConv, ops::kBlockLinear}) {
      const Node* node = match_.SoleProducer(value, op);
      if (node != nullptr && !node->attributes.contains(ops::kActivation)) return node;
    }
    return nullptr;
  }

  bool AbsorbAffine(const Node& node, int side, Node& fused) {
    const ValueId bias = fused.inputs[kBias];
    const std::optional<Affine> affine = AffineOf(graph_, node, side);
    const int scaled = InputToScale(fused);
    const auto is_fixed = [&](ValueId id) { return id == kNoValue || IsWeights(graph_.info(id)); };
    if (!affine || fused.inputs[kResidual] != kNoValue || !is_fixed(bias)) return false;
    // Quantised blocks take a bias, but no scale.
    if (!is_fixed(fused.inputs[scaled]) && fused.op != ops::kBlockLinear) return false;
    if (std::ranges::any_of(affine->scales, [](double scale) { return scale != 1; })) {
      if (!is_fixed(fused.inputs[scaled])) return false;
      if (scaled == kWeights && !MayScale(*graph_.info(fused.inputs[kWeights]).tensor))
        return false;
      fused.inputs[scaled] = scaled == kWeights ? ScaledWeights(fused, affine->scales)
                                                : ScaledScales(fused, affine->scales);
    }

    std::vector<float> biases;
    for (size_t i = 0; i < affine->shifts.size(); ++i) {
      const double before = bias != kNoValue ? graph_.info(bias).tensor->DoubleAt(i) : 0;
      biases.push_back(static_cast<float>(before * affine->scales[i] + affine->shifts[i]));
    }
    // A bias that is taken as it is stays shared with the layers that share it.
    const ValueId other = node.inputs[1 - side];
    const bool as_it_is = node.op == "Add" && bias == kNoValue &&
                          graph_.info(other).shape == Dims{std::ssize(biases)};
    fused.inputs[kBias] = as_it_is
                              ? other
                              : graph_.AddConstant(fused.name + "/bias",
                                                   Tensor::Of<float>({std::ssize(biases)}, biases));
    return true;
  }

  // A batch norm that the convolution before it cannot absorb becomes a depthwise convolution of
  // one tap, which can absorb the nodes after it. A convolution refuses an empty image, so a batch
  // norm after a MatMul stays as it is.
  bool StartFromBatchNorm(const Node& node, Node& fused) {
    const ValueInfo& x = graph_.info(node.inputs[0]);
    const bool is_pointwise = fused.op == kLinear && fused.Get<int64_t>("transposed", 0) != 0;
    if (node.op != "ragtime.BatchNormalization" || (x.rank() != 3 && x.rank() != 4) ||
        (fused.op != kConv && fused.op != kConvTranspose && !is_pointwise) ||
        !AffineOf(graph_, node, /*side=*/0))
      return false;
    Shape shape(x.rank(), 1);
    shape[0] = x.shape.back().number();
    const ValueId ones = graph_.AddConstant(
        node.name + "/ones", Tensor::Of<float>(shape, std::vector<float>(shape[0], 1)));
    fused = node;
    Replace(fused, kConv, {node.inputs[0], ones}, {{"group", shape[0]}});
    fused.inputs.resize(kProductInputCount, kNoValue);
    return AbsorbAffine(node, /*side=*/0, fused);
  }

  // Each scale adds a recipe to the weights, and a read recurses through them. And weights that fit
  // 16 bits would need 32 once they are scaled.
  bool MayScale(const Tensor& weights) const {
    constexpr int kMostRecipes = 64;
    return RecipeDepth(weights) < kMostRecipes && !(holds_halves_ && LooksNarrow(weights));
  }

  ValueId ScaledScales(const Node& fused, const std::vector<double>& factors) {
    const ValueId given = fused.inputs[InputToScale(fused)];
    const Tensor* before = given != kNoValue ? graph_.info(given).tensor : nullptr;
    std::vector<float> scales;
    scales.reserve(factors.size());
    for (const double factor : factors) {
      scales.push_back(static_cast<float>(
          before != nullptr ? factor * before->DoubleAt(std::ssize(scales) % before->size())
                            : factor));
    }
    return graph_.AddConstant(fused.name + "/scales",
                              Tensor::Of<float>({std::ssize(scales)}, scales));
  }

  ValueId ScaledWeights(const Node& fused, const std::vector<double>& scales) {
    const Value stored = graph_.values[fused.inputs[kWeights]];
    const Shape& shape = stored.constant->shape();
    // A filter is a row of the weights, or else a column within one of the groups of rows.
    const bool in_rows = fused.op == kConv || fused.Get<int64_t>("transposed", 0) != 0;
    const int64_t group_rows = shape[0] / fused.Get<int64_t>("group", 1);
    const auto map = [scales, in_rows, group_rows](
                         const Tensor& rows, int64_t first,
                         const WeightBudget& budget) -> absl::StatusOr<Tensor> {
      Arena heap;
      RAGTIME_ASSIGN_OR_RETURN(Tensor scaled,
                               Tensor::Allocate(DType::kFloat32, rows.shape(), heap, budget));
      const int64_t columns = rows.shape()[1], taps = CountElements(rows.shape(), 2);
      const auto* from = rows.data<float>();
      auto* to = scaled.mutable_data<float>();
      for (int64_t row = first; row < first + rows.shape()[0]; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          const double scale = scales[in_rows ? row : row / group_rows * columns + column];
          for (int64_t tap = 0; tap < taps; ++tap) *to++ = static_cast<float>(*from++ * scale);
        }
      }
      return scaled;
    };
    const std::string name =
        fmt::format("scaled {} {} by {}", in_rows, group_rows,
                    IdentityOf(Tensor::Of<double>({std::ssize(scales)}, scales)));
    return graph_.AddConstant(stored.name, DeferMap(*stored.constant, DType::kFloat32, name, map));
  }

  bool AbsorbResidual(const Node& node, int side, Node& fused) const {
    if (node.op != "Add" || fused.inputs[kResidual] != kNoValue ||
        graph_.info(node.inputs[1 - side]).is_constant())
      return false;
    fused.inputs[kResidual] = node.inputs[1 - side];
    return true;
  }

  bool AbsorbActivation(const Node& node, Node& fused) const {
    const std::optional<kernels::Activation> activation = ActivationOf(graph_, node);
    if (!activation) return false;
    if (activation->function == kernels::UnaryFunction::kPRelu) {
      // The columns of the PRelu's input could have come from broadcasting with the residual.
      const Dims& weights = graph_.info(fused.inputs[kWeights]).shape;
      const auto may_be_one = [](const Dim& size) { return !DefinitelyUnequal(size, 1); };
      const bool widened =
          fused.inputs[kResidual] != kNoValue &&
          std::any_of(weights.begin(), weights.begin() + (fused.op.ends_with("Conv") ? 1 : 2),
                      may_be_one);
      if (widened || !IsPerColumn(graph_.info(node.inputs[1]), graph_.info(node.inputs[0]), false))
        return false;
      fused.inputs[kSlopes] = node.inputs[1];
    }
    fused.attributes[ops::kActivation] = *activation;
    return true;
  }

  Graph& graph_;
  const Matcher match_;
  const bool holds_halves_;
};

// A 1x1 convolution is a matrix multiplication, with the pixels of all the items as its rows.
void StartPointwise(Graph& graph, Node& node) {
  const Value weights = graph.values[node.inputs[kWeights]];
  if (!IsWeights(weights.info) || CountElements(weights.constant->shape(), 2) != 1 ||
      !node.HasOnly("strides", 1) || !node.HasOnly("pads", 0) ||
      node.Get<int64_t>("group", 1) != 1 ||
      (node.input(kBias) != kNoValue && !graph.info(node.inputs[kBias]).is_constant())) {
    return;
  }
  const Shape& shape = weights.constant->shape();
  const ValueId matrix =
      graph.AddConstant(weights.name, weights.constant->Reshaped({shape[0], shape[1]}));
  Replace(node, kLinear, {node.inputs[kX], matrix, node.input(kBias)},
          {{"transposed", int64_t{1}}});
}

}  // namespace

void FuseProducts(Graph& graph, const Target& target) {
  Fuser fuser(graph, target);
  for (Node& node : graph.nodes) {
    if (node.op == "MatMul" || node.op == "Gemm") StartLinear(graph, node);
    if (node.op == kConv) StartPointwise(graph, node);
    fuser.Absorb(node);
  }
}

}  // namespace ragtime
