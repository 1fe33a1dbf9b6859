#include "engine/operators/define.h"
#include "engine/operators/products.h"
#include "kernels/elementwise.h"

namespace ragtime::ops {

// activation(x * weights + bias + residual), which FuseLinear makes. The weights are a constant
// matrix, stored `transposed` or not, and the bias a constant with one element for each column.
class Linear : public Operator {
 public:
  explicit Linear(NodeReader& node) : transposed_(node.Flag("transposed")) {
    const Shape& stored = node.input(kWeights).constant->shape();
    weights_ = {node.isa(), stored[transposed_ ? 1 : 0], stored[transposed_ ? 0 : 1]};
    if (const std::optional<int64_t> function = node.Find<int64_t>("activation")) {
      activation_ = static_cast<kernels::UnaryFunction>(*function);
    }
  }

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const Dims product,
                             ProductShape(in[kX].shape, {weights_.depth, weights_.columns}));
    RAGTIME_ASSIGN_OR_RETURN(out[0].shape, Broadcast(product, in[kResidual].shape));
    return absl::OkStatus();
  }

  void Demand(Facts in, Demands& demands) const override {
    demands.Equal(in[kX].shape.back(), weights_.depth);
  }

  Work Describe(Facts in, Facts /*out*/) const override {
    return {"product", Product(in[kX].shape) * weights_.columns};
  }

  std::optional<int> RowRank(Facts /*in*/) const override { return 1; }

  absl::StatusOr<std::vector<int>> Prepare(Facts in, WeightStore& store) override {
    const Tensor& stored = *in[kWeights].tensor;
    const Tensor* bias = in[kBias].tensor;
    const auto pack = [&](Tensor& packed) {
      const kernels::Matrix<const float> matrix = {stored.data<float>(), stored.shape()[0],
                                                   stored.shape()[1]};
      kernels::Pack(weights_.isa, transposed_ ? matrix.Transposed() : matrix,
                    bias != nullptr ? bias->data<float>() : nullptr, packed.mutable_data<float>());
    };
    RAGTIME_ASSIGN_OR_RETURN(
        packed_,
        store.Prepare({{&stored, bias}, transposed_ ? "transposed panels" : "panels"},
                      DType::kFloat32,
                      {kernels::PackedSize(weights_.isa, weights_.depth, weights_.columns)}, pack));
    weights_.data = packed_.data<float>();
    return std::vector<int>{kWeights, kBias};
  }

  absl::Status Compute(Call& call) const override {
    const Tensor& x = call.input(kX);
    Tensor& y = call.output();
    kernels::Product product = {.input = x.data<float>(),
                                .rows = CountElements(x.shape(), 0, x.rank() - 1),
                                .weights = weights_,
                                .activation = activation_,
                                .output = y.mutable_data<float>()};
    if (call.has_input(kResidual)) {
      const Tensor& residual = call.input(kResidual);
      if (residual.size() != y.size() || product.rows * weights_.columns != y.size()) {
        return ComputeBroadcast(call, product);
      }
      product.residual = residual.data<float>();
    }
    RunInParallel(product, call.parallel());
    return absl::OkStatus();
  }

 private:
  enum Input { kX, kWeights, kBias, kResidual };

  // Shapes at load seldom prove that the residual matches the product. Where it turns out not to,
  // the same operations run one after another, and give the same bits.
  absl::Status ComputeBroadcast(Call& call, kernels::Product product) const {
    Shape shape = call.input(kX).shape();
    shape.back() = weights_.columns;
    RAGTIME_ASSIGN_OR_RETURN(Tensor sums, call.Allocate(DType::kFloat32, shape));
    float* y = std::exchange(product.output, sums.mutable_data<float>());
    product.activation = std::nullopt;
    RunInParallel(product, call.parallel());

    const Tensor& residual = call.input(kResidual);
    const Shape& full = call.output().shape();
    Walk(full,
         {BroadcastStrides(shape, full.size()), BroadcastStrides(residual.shape(), full.size())})
        .Visit([&](const Walk::Run& run) {
          kernels::Binary(weights_.isa, kernels::BinaryFunction::kAdd,
                          sums.data<float>() + run.offsets[0], run.steps[0],
                          residual.data<float>() + run.offsets[1], run.steps[1], y + run.position,
                          run.count);
        });
    if (activation_) kernels::Unary(weights_.isa, *activation_, y, y, call.output().size());
    return absl::OkStatus();
  }

  const bool transposed_;
  std::optional<kernels::UnaryFunction> activation_;
  kernels::PackedWeights weights_;
  Tensor packed_;
};

template Factory Make<Linear>;

}  // namespace ragtime::ops
