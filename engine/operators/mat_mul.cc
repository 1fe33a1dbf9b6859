// MatMul and Gemm in general. Where the right side is a constant, FuseLinear replaces them.

#include <algorithm>

#include "engine/operators/define.h"
#include "engine/operators/products.h"

namespace ragtime::ops {
namespace {

absl::StatusOr<Tensor> AllocatePacked(Call& call, kernels::Isa isa, int64_t depth,
                                      int64_t columns) {
  return call.Allocate(DType::kFloat32, {kernels::PackedSize(isa, depth, columns)});
}

}  // namespace

class MatMul : public Operator {
 public:
  explicit MatMul(NodeReader& node) : isa_(node.isa()) {}

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(out[0].shape, ProductShape(in[0].shape, in[1].shape));
    return absl::OkStatus();
  }

  absl::Status Compute(Call& call) const override {
    const Tensor& a = call.input(0);
    const Tensor& b = call.input(1);
    const int64_t rows = a.rank() > 1 ? a.shape()[a.rank() - 2] : 1;
    const int64_t depth = a.shape().back();
    const int64_t columns = b.rank() > 1 ? b.shape().back() : 1;
    const auto batch_of = [](const Tensor& t) {
      return Ints(t.shape()).first(std::max(t.rank() - 2, 0));
    };
    const size_t batch_rank = std::max(batch_of(a).size(), batch_of(b).size());

    RAGTIME_ASSIGN_OR_RETURN(Tensor packed, AllocatePacked(call, isa_, depth, columns));
    kernels::Product product = {.rows = rows};
    int64_t packed_matrix = -1;
    Walk(Ints(call.output().shape()).first(batch_rank),
         {BroadcastStrides(batch_of(a), batch_rank), BroadcastStrides(batch_of(b), batch_rank)})
        .Visit([&](const Walk::Run& run) {
          for (int64_t i = 0; i < run.count; ++i) {
            const int64_t matrix = run.offsets[1] + i * run.steps[1];
            if (std::exchange(packed_matrix, matrix) != matrix) {
              product.weights =
                  kernels::Pack(isa_, {b.data<float>() + matrix * depth * columns, depth, columns},
                                nullptr, packed.mutable_data<float>());
            }
            product.input = a.data<float>() + (run.offsets[0] + i * run.steps[0]) * rows * depth;
            product.output =
                call.output().mutable_data<float>() + (run.position + i) * rows * columns;
            RunInParallel(product, call.parallel());
          }
        });
    return absl::OkStatus();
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

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
    Dims a = in[0].shape;
    Dims b = in[1].shape;
    if (a.size() != 2 || b.size() != 2) {
      return Invalid("{} and {} are not both matrices", ToString(a), ToString(b));
    }
    if (transpose_a_) std::swap(a[0], a[1]);
    if (transpose_b_) std::swap(b[0], b[1]);
    RAGTIME_ASSIGN_OR_RETURN(out[0].shape, ProductShape(a, b));
    return CheckBroadcastsTo(in[2].shape, out[0].shape);
  }

  absl::Status Compute(Call& call) const override {
    Tensor& y = call.output();
    const int64_t rows = y.shape()[0];
    Tensor a = call.input(0);
    if (transpose_a_) {
      RAGTIME_ASSIGN_OR_RETURN(a, call.Allocate(DType::kFloat32, {rows, a.shape()[0]}));
      CopyStrided(a.shape(), sizeof(float), call.input(0).data(), {1, rows}, a.mutable_data(),
                  DenseStrides(a.shape()));
    }
    const Tensor& stored = call.input(1);
    kernels::Matrix<const float> b = {stored.data<float>(), stored.shape()[0], stored.shape()[1]};
    if (transpose_b_) b = b.Transposed();

    RAGTIME_ASSIGN_OR_RETURN(Tensor packed, AllocatePacked(call, isa_, b.rows, b.columns));
    RunInParallel({.input = a.data<float>(),
                   .rows = rows,
                   .weights = kernels::Pack(isa_, b, nullptr, packed.mutable_data<float>()),
                   .output = y.mutable_data<float>()},
                  call.parallel());

    const Tensor c = call.has_input(2) && beta_ != 0 ? call.input(2) : Tensor::Of<float>({}, {0});
    Walk(y.shape(), {BroadcastStrides(c.shape(), 2)}).Visit([&](const Walk::Run& run) {
      float* to = y.mutable_data<float>() + run.position;
      for (int64_t i = 0; i < run.count; ++i) {
        to[i] = alpha_ * to[i] + beta_ * c.data<float>()[run.offsets[0] + i * run.steps[0]];
      }
    });
    return absl::OkStatus();
  }

 private:
  const kernels::Isa isa_;
  const float alpha_;
  const float beta_;
  const bool transpose_a_;
  const bool transpose_b_;
};

template Factory Make<MatMul>;
template Factory Make<Gemm>;

}  // namespace ragtime::ops
