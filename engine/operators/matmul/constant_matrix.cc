#include "engine/operators/matmul/constant_matrix.h"

#include "engine/framework/deferred.h"
#include "engine/framework/fused.h"

namespace ragtime::ops {

ConstantMatrix::ConstantMatrix(NodeReader& node, std::string_view op, int first_input,
                               const std::string& prefix)
    : isa_(node.isa()), first_input_(first_input) {
  bool quantizes_rows = op == kBlockQuantizedLinear;
  if (op == kBlockLinear) {
    const auto size = [&](const char* name) { return node.Require<int64_t>(prefix + name); };
    stored_blocks_ = {size("bits"), size("block_size"), size("K"), size("N"),
                      node.Find<int64_t>(prefix + "quant_type")};
    node.Fail(stored_blocks_->CheckFormat());
    depth_ = stored_blocks_->depth;
    columns_ = stored_blocks_->columns;
    quantizes_rows = node.Flag(prefix + "quantizes_rows") &&
                     stored_blocks_->block_size % kernels::kBlockStep == 0;
  } else {
    transposed_ = node.Flag(prefix + "transposed");
    const Shape& stored = node.input(first_input + kWeights).constant->shape();
    depth_ = stored[transposed_ ? 1 : 0];
    columns_ = stored[transposed_ ? 0 : 1];
  }
  if (quantizes_rows) block_tile_ = kernels::BlockTiles(isa_).back();
}

absl::StatusOr<std::vector<int>> ConstantMatrix::Prepare(ValueInfos in, WeightStore& store) {
  const int weights = first_input_ + kWeights, bias = first_input_ + kBias;
  if (stored_blocks_) {
    const int scales = first_input_ + BlockInput::kScales;
    const int zero_points = first_input_ + BlockInput::kZeroPoints;
    RAGTIME_ASSIGN_OR_RETURN(
        narrow_, stored_blocks_->Prepare(in[weights], in[scales], in[zero_points], store));
    return std::vector{weights, scales, zero_points};
  }
  const Tensor& stored = *in[weights].tensor;
  if (quantizes_rows()) {
    RAGTIME_ASSIGN_OR_RETURN(narrow_, QuantizeToBlocks(stored, transposed_, store));
    return std::vector{weights};
  }
  RAGTIME_ASSIGN_OR_RETURN(narrow_, PrepareHalves(stored, transposed_, store));
  if (narrow_) {
    store.OfferRows(transposed_ ? DeferTranspose(stored) : stored, narrow_->RowReader());
    store.OfferRows(transposed_ ? stored : DeferTranspose(stored), narrow_->ColumnReader());
    return std::vector{weights};
  }
  RAGTIME_ASSIGN_OR_RETURN(packed_,
                           PreparePanels(isa_, stored, transposed_, in[bias].tensor, store));
  return std::vector{weights, bias};
}

std::string_view ConstantMatrix::kernel_name() const {
  if (quantizes_rows()) return block_tile_->name;
  return narrow_ && !narrow_->layout.blocks ? "product (16-bit weights)" : "product";
}

absl::StatusOr<AnyGemm> ConstantMatrix::Bind(const OpContext& context,
                                             const Operands& operands) const {
  if (narrow_) {
    const int bias = first_input_ + kBias;
    return kernels::PanelGemm{
        .isa = isa_,
        .block_tile = block_tile_,
        .input = operands.input,
        .rows = operands.rows,
        .layout = narrow_->layout,
        .panels = narrow_->panels.data(),
        .bias = context.has_input(bias) ? context.input(bias).data<float>() : nullptr,
        .residual = operands.residual,
        .activation = operands.activation,
        .output = operands.output};
  }
  if (!packed_.present()) return Unsupported("its rows must not be constants");
  return kernels::Gemm{.input = operands.input,
                       .rows = operands.rows,
                       .weights = {isa_, depth_, columns_, packed_.data<float>()},
                       .residual = operands.residual,
                       .activation = operands.activation,
                       .output = operands.output};
}

}  // namespace ragtime::ops
