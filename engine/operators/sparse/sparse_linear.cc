// ragtime.SparseLinear. For each row, it copies the weights' rows that the entries name, and runs
// the dense kernel on those. So each sum has the order, and the bits, that it has with the zeros.

#include <algorithm>

#include "engine/operators/matmul/epilogue.h"
#include "engine/operators/matmul/gemm.h"
#include "engine/sparse/nodes.h"
#include "kernels/tiling.h"

namespace ragtime::ops {

class SparseLinear : public Operator {
 public:
  explicit SparseLinear(NodeReader& node) : transposed_(node.Flag("transposed")), epilogue_(node) {
    const Shape& stored = node.input(kWeights).constant->shape();
    weights_ = {node.isa(), stored[transposed_ ? 1 : 0], stored[transposed_ ? 0 : 1]};
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kFloat32; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    Dims sums = in[kX].shape;
    sums.back() = weights_.columns;
    return Epilogue::Infer(sums, in, out[0]);
  }

  bool IsSharedBySequences(int input) const override {
    return input >= SparseLinearInput::kColumns;
  }

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    return {"product", NumElements(in[SparseLinearInput::kValues].shape) * weights_.columns};
  }

  // The weights have the form that ragtime.Linear gives them, so a model holds them once for both.
  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    RAGTIME_ASSIGN_OR_RETURN(packed_, PreparePanels(weights_.isa, *in[kWeights].tensor, transposed_,
                                                    in[kBias].tensor, store));
    weights_.data = packed_.data<float>();
    return std::vector<int>{kWeights, kBias};
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& bounds = context.input(kX);
    const Tensor& values = context.input(SparseLinearInput::kValues);
    const int64_t rows = bounds.size() / 2;
    Shape shape = bounds.shape();
    shape.back() = weights_.columns;
    Tensor sums = context.output();
    if (shape != sums.shape()) {
      RAGTIME_ASSIGN_OR_RETURN(sums, context.Allocate(DType::kFloat32, shape));
    }
    Parallel& parallel = context.parallel();
    const Parallel::Split split =
        parallel.Divide(rows, (1 + values.size() / rows) * weights_.columns);
    const int64_t room = kernels::PackedSize(weights_.isa, kBlock, weights_.columns);
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             context.Allocate(DType::kFloat32, {split.threads, room}));
    parallel.For(split, [&](int thread, int64_t begin, int64_t end) {
      Pacer pacer(parallel);
      for (int64_t row = begin; row < end; ++row) {
        SumRows(context, bounds.data<int32_t>() + 2 * row,
                sums.mutable_data<float>() + row * weights_.columns,
                scratch.mutable_data<float>() + thread * room, pacer);
      }
    });
    epilogue_.Apply(context, sums);
    return absl::OkStatus();
  }

 private:
  static constexpr int32_t kBlock = 32;  // This many rows are copied at a time.

  // The sums so far take the place of the next block's biases.
  void SumRows(const OpContext& context, const int32_t* bounds, float* sums, float* scratch,
               Pacer& pacer) const {
    const int32_t* columns = context.input(SparseLinearInput::kColumns).data<int32_t>();
    const float* values = context.input(SparseLinearInput::kValues).data<float>();
    kernels::UnpackBiases(weights_, sums);
    for (int32_t first = bounds[0]; first < bounds[1]; first += kBlock) {
      const int32_t count = std::min(kBlock, bounds[1] - first);
      if (!pacer.Continue(count * weights_.columns)) return;
      const kernels::Gemm gemm = {
          .input = values + first,
          .rows = 1,
          .weights = kernels::PickRows(weights_, columns + first, count, sums, scratch),
          .output = sums};
      gemm.Run(0, gemm.tiles());
    }
  }

  const bool transposed_;
  const Epilogue epilogue_;
  kernels::PackedWeights weights_;
  Tensor packed_;
};

std::unique_ptr<Operator> MakeSparseLinear(NodeReader& node) { return Make<SparseLinear>(node); }

}  // namespace ragtime::ops
