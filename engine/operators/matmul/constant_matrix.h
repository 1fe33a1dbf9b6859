// The weights and the bias of one ragtime.Linear, BlockQuantizedLinear or BlockLinear.

#ifndef RAGTIME_ENGINE_OPERATORS_MATMUL_CONSTANT_MATRIX_H_
#define RAGTIME_ENGINE_OPERATORS_MATMUL_CONSTANT_MATRIX_H_

#include <optional>
#include <string>

#include "engine/framework/narrow_weights.h"
#include "engine/framework/node_reader.h"
#include "engine/operators/matmul/gemm.h"

namespace ragtime::ops {

class ConstantMatrix {
 public:
  // A node may hold several products. This one has the operator `op`, its inputs from
  // `first_input` on, and attributes whose names start with `prefix`.
  ConstantMatrix(NodeReader& node, std::string_view op, int first_input = 0,
                 const std::string& prefix = "");

  // As Operator::Prepare, for all the node's inputs. Floats that fit 16 bits are stored so, which
  // changes no bit of a product.
  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store);

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  bool quantizes_rows() const { return block_tile_ != nullptr; }
  std::string_view kernel_name() const;

  struct Operands {
    const float* input;
    int64_t rows;
    const float* residual;
    kernels::Activation activation;
    float* output;
  };
  absl::StatusOr<AnyGemm> Bind(const OpContext& context, const Operands& operands) const;

 private:
  kernels::Isa isa_;
  int first_input_;
  bool transposed_ = false;
  std::optional<StoredBlocks> stored_blocks_;  // It is set unless the file has floats.
  int64_t depth_;
  int64_t columns_;
  const kernels::BlockTile* block_tile_ = nullptr;
  // Either the weights are narrow, and the bias stays an input, or both are in `packed_`.
  std::optional<NarrowWeights> narrow_;
  Tensor packed_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_MATMUL_CONSTANT_MATRIX_H_
