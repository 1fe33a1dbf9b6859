// The general MatMul and Gemm. If the right side is a constant matrix, FuseProducts replaces them
// with ragtime.Linear.

#include <algorithm>

#include "engine/framework/define.h"
#include "engine/operators/matmul/gemm.h"

namespace ragtime::ops {
namespace {

using kernels::Matrix;

// Multiplies matrices that all have one shape. In FP32 it packs the right side, unless that is the
// same matrix as last time.
class Multiplier {
 public:
  Multiplier(OpContext& context, kernels::Isa isa) : context_(context), isa_(isa) {}

  template <typename T>
  absl::Status Multiply(Matrix<const T> a, Matrix<const T> b, T* output) {
    MultiplyInParallel(a, b, nullptr, output, context_.parallel());
    return absl::OkStatus();
  }

  absl::Status Multiply(Matrix<const float> a, Matrix<const float> b, float* output) {
    if (!packed_.present()) {
      RAGTIME_ASSIGN_OR_RETURN(
          packed_,
          context_.Allocate(DType::kFloat32, {kernels::PackedSize(isa_, b.rows, b.columns)}));
    }
    if (last_ != b.data) {
      last_ = b.data;
      weights_ = kernels::Pack(isa_, b, nullptr, packed_.mutable_data<float>());
    }
    RunInParallel({.input = a.data, .rows = a.rows, .weights = weights_, .output = output},
                  context_.parallel());
    return absl::OkStatus();
  }

 private:
  OpContext& context_;
  const kernels::Isa isa_;
  Tensor packed_;
  std::optional<const float*> last_;
  kernels::PackedWeights weights_ = {};
};

KernelInfo DescribeMatMul(const ValueInfo& result, const Dim& depth) {
  return {result.dtype == DType::kFloat32 ? "product" : "", NumElements(result.shape) * depth};
}

}  // namespace

class MatMul : public Operator {
 public:
  explicit MatMul(NodeReader& node) : isa_(node.isa()) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(out[0].shape, MatMulShape(in[0].shape, in[1].shape));
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& a = context.input(0);
    const Tensor& b = context.input(1);
    const int64_t rows = a.rank() > 1 ? a.shape()[a.rank() - 2] : 1;
    const int64_t depth = a.shape().back();
    const int64_t columns = b.rank() > 1 ? b.shape().back() : 1;
    const auto batch_of = [](const Tensor& t) {
      return Ints(t.shape()).first(std::max(t.rank() - 2, 0));
    };
    const size_t batch_rank = std::max(batch_of(a).size(), batch_of(b).size());

    const Walk walk(
        Ints(context.output().shape()).first(batch_rank),
        {BroadcastStrides(batch_of(a), batch_rank), BroadcastStrides(batch_of(b), batch_rank)});
    Multiplier multiplier(context, isa_);
    Pacer pacer(context.parallel());
    absl::Status status;
    Dispatch<kWideNumbers>(a.dtype(), [&]<typename T>(T) {
      walk.Visit([&](const Walk::Run& run) {
        for (int64_t i = 0; i < run.count && status.ok(); ++i) {
          if (!pacer.Continue((rows + depth) * columns + rows * depth)) return;
          const T* left = a.data<T>() + (run.offsets[0] + i * run.steps[0]) * rows * depth;
          const T* right = b.data<T>() + (run.offsets[1] + i * run.steps[1]) * depth * columns;
          T* output = context.output().mutable_data<T>() + (run.position + i) * rows * columns;
          status = multiplier.Multiply(Matrix<const T>{left, rows, depth},
                                       Matrix<const T>{right, depth, columns}, output);
        }
      });
    });
    return status;
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    constraints.Equal(in[0].shape.back(), in[1].shape[std::max(in[1].rank() - 2, 0)]);
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return DescribeMatMul(out[0], in[0].shape.back());
  }

 private:
  const kernels::Isa isa_;
};

class Gemm : public Operator {
 public:
  explicit Gemm(NodeReader& node)
      : isa_(node.isa()),
        alpha_(node.Float("alpha", 1)),
        beta_(node.Float("beta", 1)),
        transpose_a_(node.Flag("transA")),
        transpose_b_(node.Flag("transB")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    Dims a = in[0].shape;
    Dims b = in[1].shape;
    if (a.size() != 2 || b.size() != 2) {
      return Invalid("{} and {} are not both matrices", ToString(a), ToString(b));
    }
    if (transpose_a_) std::swap(a[0], a[1]);
    if (transpose_b_) std::swap(b[0], b[1]);
    RAGTIME_ASSIGN_OR_RETURN(out[0].shape, MatMulShape(a, b));
    return CheckBroadcastsTo(in[2].shape, out[0].shape);
  }

  absl::Status Compute(OpContext& context) const override {
    return Dispatch<kFloats>(context.output().dtype(),
                             [&]<typename T>(T) { return Run<T>(context); });
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    constraints.Equal(Depth(in), in[1].shape[transpose_b_ ? 1 : 0]);
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return DescribeMatMul(out[0], Depth(in));
  }

 private:
  const Dim& Depth(ValueInfos in) const { return in[0].shape[transpose_a_ ? 0 : 1]; }

  template <typename T>
  absl::Status Run(OpContext& context) const {
    Tensor& y = context.output();
    const int64_t rows = y.shape()[0];
    Tensor a = context.input(0);
    if (transpose_a_) {
      RAGTIME_ASSIGN_OR_RETURN(a, context.Allocate(y.dtype(), {rows, a.shape()[0]}));
      CopyStrided(a.shape(), sizeof(T), context.input(0).data(), {1, rows}, a.mutable_data(),
                  DenseStrides(a.shape()));
    }
    const Tensor& stored = context.input(1);
    Matrix<const T> b = {stored.data<T>(), stored.shape()[0], stored.shape()[1]};
    if (transpose_b_) b = b.Transposed();
    RAGTIME_RETURN_IF_ERROR(
        Multiplier(context, isa_)
            .Multiply(Matrix<const T>{a.data<T>(), rows, b.rows}, b, y.mutable_data<T>()));

    const Tensor c = context.has_input(2) && beta_ != 0 ? context.input(2) : Tensor::Of<T>({}, {0});
    Walk(y.shape(), {BroadcastStrides(c.shape(), 2)}).Visit([&](const Walk::Run& run) {
      T* to = y.mutable_data<T>() + run.position;
      for (int64_t i = 0; i < run.count; ++i) {
        to[i] = alpha_ * to[i] + beta_ * c.data<T>()[run.offsets[0] + i * run.steps[0]];
      }
    });
    return absl::OkStatus();
  }

  const kernels::Isa isa_;
  const float alpha_;
  const float beta_;
  const bool transpose_a_;
  const bool transpose_b_;
};

std::unique_ptr<Operator> MakeMatMul(NodeReader& node) { return Make<MatMul>(node); }
std::unique_ptr<Operator> MakeGemm(NodeReader& node) { return Make<Gemm>(node); }

}  // namespace ragtime::ops
