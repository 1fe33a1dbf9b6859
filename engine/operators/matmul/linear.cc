// The products of FP32 rows with a constant matrix: activation(x * weights + bias + residual).
// engine/framework/fused.h describes their inputs.

#include "engine/framework/deferred.h"
#include "engine/framework/narrow_weights.h"
#include "engine/operators/matmul/epilogue.h"
#include "engine/operators/matmul/gemm.h"
#include "kernels/panels/gemm.h"

namespace ragtime::ops {
namespace {

// What they share, whatever form their weights take.
class ConstantProduct : public Operator {
 public:
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const Dims sums, MatMulShape(in[kX].shape, {depth_, columns_}));
    return Epilogue::Infer(sums, in, out[0]);
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    constraints.Equal(in[kX].shape.back(), depth_);
  }

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    const bool has_halves = narrow_ && !narrow_->layout.blocks;
    return {block_tile_ != nullptr ? block_tile_->name
            : has_halves           ? "product (16-bit weights)"
                                   : "product",
            NumElements(in[kX].shape) * columns_};
  }

  std::optional<int> RowRank(ValueInfos /*in*/) const override { return 1; }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(kX);
    const int64_t rows = CountElements(x.shape(), 0, x.rank() - 1);
    if (Epilogue::Matches(context, rows * columns_)) {
      return Multiply(context, rows, Epilogue::Residual(context), epilogue_.Activation(context),
                      context.output().mutable_data<float>());
    }
    Shape shape = x.shape();
    shape.back() = columns_;
    RAGTIME_ASSIGN_OR_RETURN(Tensor sums, context.Allocate(DType::kFloat32, shape));
    RAGTIME_RETURN_IF_ERROR(Multiply(context, rows, nullptr, {}, sums.mutable_data<float>()));
    epilogue_.Apply(context, sums);
    return absl::OkStatus();
  }

 protected:
  explicit ConstantProduct(NodeReader& node) : isa_(node.isa()), epilogue_(node) {}

  // Takes the sizes from FP32 weights, and returns whether those are transposed.
  bool ReadFloatWeights(NodeReader& node) {
    const bool transposed = node.Flag("transposed");
    const Shape& stored = node.input(kWeights).constant->shape();
    depth_ = stored[transposed ? 1 : 0];
    columns_ = stored[transposed ? 0 : 1];
    return transposed;
  }

  const kernels::Isa isa_;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  // Either the weights are narrow, and the bias stays an input, or both are in `packed_`.
  std::optional<NarrowWeights> narrow_;
  Tensor packed_;
  const kernels::BlockTile* block_tile_ = nullptr;  // It is set if the rows are quantised.

 private:
  absl::Status Multiply(OpContext& context, int64_t rows, const float* residual,
                        const kernels::Activation& activation, float* output) const {
    const auto* input = context.input(kX).data<float>();
    if (narrow_) {
      const float* bias = context.has_input(kBias) ? context.input(kBias).data<float>() : nullptr;
      return RunInParallel(kernels::PanelGemm{.isa = isa_,
                                              .block_tile = block_tile_,
                                              .input = input,
                                              .rows = rows,
                                              .layout = narrow_->layout,
                                              .panels = narrow_->panels.data(),
                                              .bias = bias,
                                              .residual = residual,
                                              .activation = activation,
                                              .output = output},
                           context);
    }
    if (!packed_.present()) return Unsupported("its rows must not be constants");
    RunInParallel(kernels::Gemm{.input = input,
                                .rows = rows,
                                .weights = {isa_, depth_, columns_, packed_.data<float>()},
                                .residual = residual,
                                .activation = activation,
                                .output = output},
                  context.parallel());
    return absl::OkStatus();
  }

  const Epilogue epilogue_;
};

// It computes in FP32. Weights that fit 16 bits are stored so, which changes no bit of the result.
class Linear : public ConstantProduct {
 public:
  explicit Linear(NodeReader& node) : ConstantProduct(node), transposed_(ReadFloatWeights(node)) {}

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    const Tensor& stored = *in[kWeights].tensor;
    RAGTIME_ASSIGN_OR_RETURN(narrow_, PrepareHalves(stored, transposed_, store));
    if (narrow_) {
      store.OfferRows(transposed_ ? DeferTranspose(stored) : stored, narrow_->RowReader());
      store.OfferRows(transposed_ ? stored : DeferTranspose(stored), narrow_->ColumnReader());
      return std::vector<int>{kWeights};
    }
    RAGTIME_ASSIGN_OR_RETURN(packed_,
                             PreparePanels(isa_, stored, transposed_, in[kBias].tensor, store));
    return std::vector<int>{kWeights, kBias};
  }

 private:
  const bool transposed_;
};

class BlockQuantizedLinear : public ConstantProduct {
 public:
  explicit BlockQuantizedLinear(NodeReader& node)
      : ConstantProduct(node), transposed_(ReadFloatWeights(node)) {
    block_tile_ = kernels::BlockTiles(isa_).back();
  }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    RAGTIME_ASSIGN_OR_RETURN(narrow_, QuantizeToBlocks(*in[kWeights].tensor, transposed_, store));
    return std::vector<int>{kWeights};
  }

 private:
  const bool transposed_;
};

class BlockLinear : public ConstantProduct {
 public:
  explicit BlockLinear(NodeReader& node)
      : ConstantProduct(node),
        stored_{node.Require<int64_t>("bits"), node.Require<int64_t>("block_size"),
                node.Require<int64_t>("K"), node.Require<int64_t>("N")} {
    depth_ = stored_.depth;
    columns_ = stored_.columns;
    if (node.Flag("quantizes_rows") && stored_.block_size % kernels::kBlockStep == 0)
      block_tile_ = kernels::BlockTiles(isa_).back();
    node.Fail(stored_.CheckFormat());
  }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    RAGTIME_ASSIGN_OR_RETURN(narrow_, stored_.Prepare(in[kWeights], in[BlockInput::kScales],
                                                      in[BlockInput::kZeroPoints], store));
    return std::vector<int>{kWeights, BlockInput::kScales, BlockInput::kZeroPoints};
  }

 private:
  const StoredBlocks stored_;
};

}  // namespace

std::unique_ptr<Operator> MakeLinear(NodeReader& node) { return Make<Linear>(node); }
std::unique_ptr<Operator> MakeBlockLinear(NodeReader& node) { return Make<BlockLinear>(node); }
std::unique_ptr<Operator> MakeBlockQuantizedLinear(NodeReader& node) {
  return Make<BlockQuantizedLinear>(node);
}

}  // namespace ragtime::ops
