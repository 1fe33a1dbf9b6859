// ragtime.IntegerLinear, ragtime.RowQuantizedLinear and ragtime.BfloatLinear: the int8 and BF16
// forms of ragtime.Linear.

#include <memory>
#include <utility>

#include "engine/framework/batched_operator.h"
#include "engine/framework/deferred.h"
#include "engine/framework/define.h"
#include "engine/operators/matmul/epilogue.h"
#include "engine/operators/matmul/gemm.h"
#include "engine/operators/quantized/bf16_gemm.h"
#include "engine/operators/quantized/int8_gemm.h"
#include "engine/operators/quantized/row_quantized_gemm.h"

namespace ragtime::ops {

// Multiplies the rows of all the items by one matrix of weights, in the format of a QuantizedGemm.
// The weights are stored as [k, n], or as [n, k] if the attribute "transposed" is 1.
class QuantizedLinear : public BatchedOperator {
 public:
  QuantizedLinear(NodeReader& node, std::unique_ptr<QuantizedGemm> gemm, FilterPacker packer,
                  int64_t rows_to_fill)
      : transposed_(node.Flag("transposed")),
        rows_to_fill_(rows_to_fill),
        epilogue_(node),
        gemm_(std::move(gemm)),
        packer_(std::move(packer)) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override {
    return gemm_->output_type();
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Filters filters = FiltersOf(in);
    RAGTIME_ASSIGN_OR_RETURN(const Dims sums,
                             MatMulShape(in[kX].shape, {filters.depth(), filters.columns()}));
    RAGTIME_RETURN_IF_ERROR(Epilogue::Infer(sums, in, out[0]));
    return gemm_->CheckInputs(in, out[0].shape.back());
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    constraints.Equal(in[kX].shape.back(), FiltersOf(in).depth());
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return {gemm_->kernel_name(), MultiplyAdds(FiltersOf(in), out[0].shape)};
  }

  bool CanBatch(ValueInfos in) const override { return packer_.AreConstant(in); }
  int64_t RowsToFill(ValueInfos /*in*/) const override { return rows_to_fill_; }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    if (!packer_.CanPackAtLoad(in)) return std::vector<int>();
    const Filters filters = FiltersOf(in);
    const Tensor& stored = *in[kWeights].tensor;
    const Tensor by_filter = transposed_ ? stored : DeferTranspose(stored);
    const auto pack_whole = [&](Tensor& packed) { gemm_->Pack(filters, in, packed); };
    const auto pack_in_blocks = [&](Tensor& packed) {
      const auto pack_rows = [&](const Tensor& rows, int64_t first) {
        gemm_->PackRows(filters, in, rows, first, packed);
        return absl::OkStatus();
      };
      return ForEachBlock(by_filter, /*step=*/1, store.budget(), pack_rows);
    };
    // A small matrix is quicker to read whole than to transpose in blocks.
    constexpr int64_t kMostWholeBytes = 4 << 20;
    const bool whole = IsSlowByRows(by_filter) && stored.byte_size() <= kMostWholeBytes;
    const int64_t words = gemm_->PackedSize(filters);
    RAGTIME_ASSIGN_OR_RETURN(std::vector<int> absorbed,
                             whole
                                 ? packer_.PackAtLoad(in, filters, words, pack_whole, store)
                                 : packer_.PackInBlocks(in, filters, words, pack_in_blocks, store));
    if (WeightStore::RowReader reader = gemm_->FilterReader(filters, in, *packer_.packed()))
      store.OfferRows(by_filter, std::move(reader));
    return absorbed;
  }

  absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const override {
    const ValueInfoList in = items[0].InputInfos();
    Filters filters = FiltersOf(in);
    filters.packed = packer_.packed();
    Tensor packed_now;
    if (filters.packed == nullptr) {
      const auto pack = [&](Tensor& packed) { gemm_->Pack(filters, in, packed); };
      RAGTIME_ASSIGN_OR_RETURN(
          packed_now, FilterPacker::PackForOneCall(gemm_->PackedSize(filters), pack, workspace));
      filters.packed = &packed_now;
    }
    const auto geometry_of = [&](const Tensor& x) {
      return ItemGeometry::OfMatMul(x, filters.columns());
    };
    const auto multiply = [&](Pixels& rows) { return gemm_->Run(filters, rows, workspace); };
    return ForEachPixels(items, epilogue_, geometry_of, multiply);
  }

 private:
  // The passes make this node only from weights that are a constant matrix.
  Filters FiltersOf(ValueInfos in) const {
    const Dims& stored = packer_.WeightShape(in);
    return {.groups = 1,
            .channels = stored[transposed_ ? 1 : 0].number(),
            .filters = stored[transposed_ ? 0 : 1].number(),
            .kernel = {},
            .in_columns = !transposed_};
  }

  const bool transposed_;
  const int64_t rows_to_fill_;
  const Epilogue epilogue_;
  const std::unique_ptr<const QuantizedGemm> gemm_;
  FilterPacker packer_;
};

std::unique_ptr<Operator> MakeIntegerLinear(NodeReader& node) {
  return std::make_unique<QuantizedLinear>(node, std::make_unique<Int8Gemm>(node),
                                           Int8Gemm::Packer(), /*rows_to_fill=*/kUsualRows);
}

std::unique_ptr<Operator> MakeRowQuantizedLinear(NodeReader& node) {
  return std::make_unique<QuantizedLinear>(node, std::make_unique<RowQuantizedGemm>(node.isa()),
                                           RowQuantizedGemm::Packer(), /*rows_to_fill=*/kUsualRows);
}

std::unique_ptr<Operator> MakeBfloatLinear(NodeReader& node) {
  return std::make_unique<QuantizedLinear>(node, std::make_unique<Bf16Gemm>(node.isa()),
                                           Bf16Gemm::Packer(), /*rows_to_fill=*/0);
}

}  // namespace ragtime::ops
