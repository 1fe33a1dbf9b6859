// ragtime.Projections, which engine/framework/decoding.h describes.

#include "engine/framework/decoding.h"
#include "engine/framework/define.h"
#include "engine/framework/fused.h"
#include "engine/operators/matmul/constant_matrix.h"
#include "kernels/f32/elementwise.h"
#include "kernels/f32/normalize.h"

namespace ragtime::ops {

class Projections : public Operator {
 public:
  explicit Projections(NodeReader& node)
      : isa_(node.isa()),
        factors_(node.output_count() * BlockInput::kCount),
        has_factors_(node.has_input(factors_)),
        epsilon_(node.Find<float>("epsilon")),
        gate_(node.Find<kernels::Activation>("gate").value_or(kernels::Activation())) {
    const auto op = node.Require<std::string>("product");
    for (int i = 0; i < node.output_count(); ++i) {
      const std::string prefix = ProjectionPrefix(i);
      const int first = i * BlockInput::kCount;
      products_.push_back(
          {ConstantMatrix(node, op, first, prefix), first + kResidual,
           node.Find<kernels::Activation>(prefix + kActivation).value_or(kernels::Activation())});
    }
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const auto check = [&](int input, DimSpan shape) {
      const bool differs = in[input].present() &&
                           DefinitelyUnequal(NumElements(in[input].shape), NumElements(shape));
      return differs ? Invalid("{} does not match {}", ToString(in[input].shape), ToString(shape))
                     : absl::OkStatus();
    };
    for (size_t i = 0; i < out.size(); ++i) {
      const ConstantMatrix& matrix = products_[i].matrix;
      RAGTIME_ASSIGN_OR_RETURN(out[i].shape,
                               MatMulShape(in[kX].shape, {matrix.depth(), matrix.columns()}));
      RAGTIME_RETURN_IF_ERROR(check(products_[i].residual, out[i].shape));
    }
    return check(factors_, epsilon_ ? DimSpan(&in[kX].shape.back(), 1) : in[kX].shape);
  }

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    int64_t columns = 0;
    for (const Product& product : products_) columns += product.matrix.columns();
    return {products_[0].matrix.kernel_name(), NumElements(in[kX].shape) * columns};
  }

  std::optional<int> RowRank(ValueInfos /*in*/) const override { return 1; }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    std::vector<int> all;
    for (Product& product : products_) {
      RAGTIME_ASSIGN_OR_RETURN(const std::vector<int> inputs, product.matrix.Prepare(in, store));
      all.insert(all.end(), inputs.begin(), inputs.end());
    }
    return all;
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(kX);
    const int64_t rows = CountElements(x.shape(), 0, x.rank() - 1);
    absl::InlinedVector<AnyGemm, 3> gemms;
    for (const Product& product : products_) {
      const bool adds = context.has_input(product.residual);
      RAGTIME_ASSIGN_OR_RETURN(
          const AnyGemm gemm,
          product.matrix.Bind(
              context,
              {x.data<float>(), rows,
               adds ? context.input(product.residual).data<float>() : nullptr, product.activation,
               context.output(static_cast<int>(gemms.size())).mutable_data<float>()}));
      gemms.push_back(gemm);
    }
    if (!has_factors_) return RunInParallel(absl::MakeSpan(gemms), context);
    return RunInParallel(
        absl::MakeSpan(gemms), context,
        [&](int64_t row, int64_t count, float* to) { WriteRows(context, row, count, to); });
  }

 private:
  struct Product {
    ConstantMatrix matrix;
    int residual;  // The place of that input.
    kernels::Activation activation;
  };

  void WriteRows(const OpContext& context, int64_t row, int64_t count, float* to) const {
    const int64_t depth = products_[0].matrix.depth();
    const float* x = context.input(kX).data<float>() + row * depth;
    const auto* factors = context.input(factors_).data<float>();
    if (epsilon_) return kernels::RmsNorm(isa_, x, factors, *epsilon_, to, count, depth);
    kernels::Activate(isa_, gate_, {x, count, depth}, {to, count, depth});
    kernels::Binary(isa_, kernels::BinaryFunction::kMul, to, 1, factors + row * depth, 1, to,
                    count * depth);
  }

  const kernels::Isa isa_;
  const int factors_;  // The place of that input.
  const bool has_factors_;
  const std::optional<float> epsilon_;
  const kernels::Activation gate_;
  std::vector<Product> products_;
};

std::unique_ptr<Operator> MakeProjections(NodeReader& node) { return Make<Projections>(node); }

}  // namespace ragtime::ops
