// The products of FP32 rows with a constant matrix: activation(x * weights + bias + residual).
// engine/framework/fused.h describes their inputs.

#include "engine/operators/matmul/constant_matrix.h"
#include "engine/operators/matmul/epilogue.h"

namespace ragtime::ops {

class Linear : public Operator {
 public:
  explicit Linear(NodeReader& node) : matrix_(node, node.op()), epilogue_(node) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const Dims sums,
                             MatMulShape(in[kX].shape, {matrix_.depth(), matrix_.columns()}));
    return Epilogue::Infer(sums, in, out[0]);
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    constraints.Equal(in[kX].shape.back(), matrix_.depth());
  }

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    return {matrix_.kernel_name(), NumElements(in[kX].shape) * matrix_.columns()};
  }

  std::optional<int> RowRank(ValueInfos /*in*/) const override { return 1; }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    return matrix_.Prepare(in, store);
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(kX);
    const int64_t rows = CountElements(x.shape(), 0, x.rank() - 1);
    if (Epilogue::Matches(context, rows * matrix_.columns())) {
      return Multiply(context,
                      {x.data<float>(), rows, Epilogue::Residual(context),
                       epilogue_.Activation(context), context.output().mutable_data<float>()});
    }
    Shape shape = x.shape();
    shape.back() = matrix_.columns();
    RAGTIME_ASSIGN_OR_RETURN(Tensor sums, context.Allocate(DType::kFloat32, shape));
    RAGTIME_RETURN_IF_ERROR(
        Multiply(context, {x.data<float>(), rows, nullptr, {}, sums.mutable_data<float>()}));
    epilogue_.Apply(context, sums);
    return absl::OkStatus();
  }

 private:
  absl::Status Multiply(OpContext& context, const ConstantMatrix::Operands& operands) const {
    RAGTIME_ASSIGN_OR_RETURN(AnyGemm gemm, matrix_.Bind(context, operands));
    return RunInParallel({&gemm, 1}, context);
  }

  ConstantMatrix matrix_;
  const Epilogue epilogue_;
};

std::unique_ptr<Operator> MakeLinear(NodeReader& node) { return Make<Linear>(node); }

}  // namespace ragtime::ops
