#include "engine/operators/matmul/epilogue.h"
#include "engine/operators/matmul/gemm.h"

namespace ragtime::ops {

// Computes activation(x * weights + bias + residual) in FP32. FuseProducts makes this node, and
// engine/framework/fused.h describes its inputs.
class Linear : public Operator {
 public:
  explicit Linear(NodeReader& node) : transposed_(node.Flag("transposed")), epilogue_(node) {
    const Shape& stored = node.input(kWeights).constant->shape();
    weights_ = {node.isa(), stored[transposed_ ? 1 : 0], stored[transposed_ ? 0 : 1]};
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const Dims sums,
                             MatMulShape(in[kX].shape, {weights_.depth, weights_.columns}));
    return Epilogue::Infer(sums, in, out[0]);
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    constraints.Equal(in[kX].shape.back(), weights_.depth);
  }

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    return {"product", NumElements(in[kX].shape) * weights_.columns};
  }

  std::optional<int> RowRank(ValueInfos /*in*/) const override { return 1; }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    RAGTIME_ASSIGN_OR_RETURN(packed_, PreparePanels(weights_.isa, *in[kWeights].tensor, transposed_,
                                                    in[kBias].tensor, store));
    weights_.data = packed_.data<float>();
    return std::vector<int>{kWeights, kBias};
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(kX);
    kernels::Gemm gemm = {.input = x.data<float>(),
                          .rows = CountElements(x.shape(), 0, x.rank() - 1),
                          .weights = weights_,
                          .output = context.output().mutable_data<float>()};
    if (Epilogue::Matches(context, gemm.rows * weights_.columns)) {
      gemm.residual = Epilogue::Residual(context);
      gemm.activation = epilogue_.Activation(context);
      RunInParallel(gemm, context.parallel());
      return absl::OkStatus();
    }
    Shape shape = x.shape();
    shape.back() = weights_.columns;
    RAGTIME_ASSIGN_OR_RETURN(Tensor sums, context.Allocate(DType::kFloat32, shape));
    gemm.output = sums.mutable_data<float>();
    RunInParallel(gemm, context.parallel());
    epilogue_.Apply(context, sums);
    return absl::OkStatus();
  }

 private:
  const bool transposed_;
  const Epilogue epilogue_;
  kernels::PackedWeights weights_;
  Tensor packed_;
};

std::unique_ptr<Operator> MakeLinear(NodeReader& node) { return Make<Linear>(node); }

}  // namespace ragtime::ops
