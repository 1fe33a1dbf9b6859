// The general MatMulInteger. FuseIntegerProducts replaces one that has constant weights with a
// ragtime.IntegerLinear.

#include <algorithm>

#include "engine/framework/define.h"
#include "engine/operators/matmul/gemm.h"
#include "engine/operators/quantized/blocked_gemm.h"
#include "engine/tensor/strides.h"
#include "kernels/quantized/int8_gemm.h"

namespace ragtime::ops {

class MatMulInteger : public Operator {
 public:
  explicit MatMulInteger(NodeReader& node)
      : tile_(*kernels::GemmTiles(node.isa(), kernels::Element::kInt8).back()) {
    node.RequireSameType(0, 2);
    node.RequireSameType(1, 3);
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kInt32; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(out[0].shape, MatMulShape(in[0].shape, in[1].shape));
    for (const int side : {0, 1}) {
      Dims lines = AsMatrices(in[side].shape, side);
      lines[lines.size() - 1 - side] = 1;
      RAGTIME_RETURN_IF_ERROR(
          Within("a zero point", CheckBroadcastsTo(ZeroShape(in[2 + side].shape, side), lines)));
    }
    return absl::OkStatus();
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return {tile_.name, NumElements(out[0].shape) * in[0].shape.back()};
  }

  absl::Status Compute(OpContext& context) const override {
    const Shape a = AsMatrices(context.input(0).shape(), 0),
                b = AsMatrices(context.input(1).shape(), 1);
    const int64_t rows = a[a.size() - 2], depth = a.back(), columns = b.back();
    const kernels::PackedGemm gemm =
        kernels::PackedInt8Gemm(tile_, depth, columns, /*symmetric=*/false);
    RAGTIME_ASSIGN_OR_RETURN(Tensor packed, context.Allocate(DType::kUint32, {gemm.size()}));
    RAGTIME_ASSIGN_OR_RETURN(const Tensor a_zeros, ZeroOfEachLine(context, a, 0));
    RAGTIME_ASSIGN_OR_RETURN(const Tensor b_zeros, ZeroOfEachLine(context, b, 1));
    const auto zero_point = [](const Tensor& zeros, int64_t line) {
      return kernels::ZeroPoint{zeros.dtype() == DType::kInt8, static_cast<int>(zeros.IntAt(line))};
    };

    const size_t rank = std::max(a.size(), b.size()) - 2;
    const auto strides = [&](Ints shape) {
      return BroadcastStrides(shape.first(shape.size() - 2), rank);
    };
    Pacer pacer(context.parallel());
    absl::Status status;
    Walk(Ints(context.output().shape()).first(rank), {strides(a), strides(b)})
        .Visit([&](const Walk::Run& run) {
          for (int64_t i = 0; i < run.count && status.ok(); ++i) {
            if (!pacer.Continue((rows + depth) * columns)) return;
            const int64_t left = run.offsets[0] + i * run.steps[0],
                          right = run.offsets[1] + i * run.steps[1];
            std::fill_n(packed.mutable_data<uint32_t>(), packed.size(), 0);
            for (int64_t column = 0; column < columns; ++column) {
              if (!pacer.Continue(depth)) return;
              kernels::PackInt8Weights(gemm,
                                       {context.input(1).data<uint8_t>() + right * depth * columns,
                                        1, depth, 1, columns},
                                       column, zero_point(b_zeros, right * columns + column),
                                       packed.mutable_data<uint32_t>());
            }
            const auto encode = [&](const Block& block) {
              for (int64_t row = 0, line = left * rows + block.first; row < block.rows;
                   ++row, ++line) {
                kernels::EncodeInt8Rows(
                    gemm, {context.input(0).data<uint8_t>() + line * depth, 1, depth},
                    zero_point(a_zeros, line), block.words + row * gemm.row_size());
              }
              return gemm.Rows(block.words, block.rows);
            };
            const auto multiply = [&](const Block& block, const kernels::EncodedRows& encoded,
                                      int64_t column) {
              const auto sums = gemm.Multiply(encoded, block.weights, column, block.sums);
              int32_t* to = context.output().mutable_data<int32_t>() +
                            ((run.position + i) * rows + block.first) * columns + column;
              for (int64_t row = 0; row < sums.rows; ++row)
                std::copy_n(&sums(row, 0), sums.columns, to + row * columns);
            };
            status =
                BlockedGemm{gemm, packed.data<uint32_t>(), rows}.Run(context, encode, multiply);
          }
        });
    return status;
  }

 private:
  // Makes a matrix of a vector: a row if it is the left operand, side 0, and otherwise a column.
  template <typename List>
  static List AsMatrices(List shape, int side) {
    if (shape.size() == 1) shape.insert(shape.begin() + side, 1);
    return shape;
  }

  // A vector of zero points has one for each row of the left operand, or for each column of the
  // right operand.
  template <typename List>
  static List ZeroShape(const List& shape, int side) {
    return AsMatrices(shape, 1 - side);
  }

  static absl::StatusOr<Tensor> ZeroOfEachLine(OpContext& context, Shape shape, int side) {
    shape[shape.size() - 1 - side] = 1;
    RAGTIME_ASSIGN_OR_RETURN(Tensor zeros, context.Allocate(context.input(side).dtype(), shape));
    const Tensor given =
        context.has_input(2 + side) ? context.input(2 + side) : Tensor::Of<uint8_t>({}, {0});
    CopyBroadcast(given.Reshaped(ZeroShape(given.shape(), side)), zeros);
    return zeros;
  }

  const kernels::GemmTile& tile_;
};

std::unique_ptr<Operator> MakeMatMulInteger(NodeReader& node) { return Make<MatMulInteger>(node); }

}  // namespace ragtime::ops
