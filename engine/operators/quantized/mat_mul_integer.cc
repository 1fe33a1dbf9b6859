// MatMulInteger in general. With constant weights, it becomes a ragtime.IntegerLinear.

#include <algorithm>

#include "engine/framework/define.h"
#include "engine/operators/matmul/gemm.h"
#include "engine/operators/quantized/blocks.h"
#include "engine/tensor/strides.h"
#include "kernels/quantized/integers.h"

namespace ragtime::ops {

class MatMulInteger : public Operator {
 public:
  explicit MatMulInteger(NodeReader& node)
      : tile_(*kernels::WordTiles(node.isa(), kernels::Element::kBytes).back()) {
    node.RequireSameType(0, 2);
    node.RequireSameType(1, 3);
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kInt32; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(out[0].shape, ProductShape(in[0].shape, in[1].shape));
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
    const kernels::PackedGemm product =
        kernels::IntegerProduct(tile_, depth, columns, /*centred=*/false);
    RAGTIME_ASSIGN_OR_RETURN(Tensor packed, context.Allocate(DType::kUint32, {product.size()}));
    RAGTIME_ASSIGN_OR_RETURN(const Tensor a_zeros, ZeroOfEachLine(context, a, 0));
    RAGTIME_ASSIGN_OR_RETURN(const Tensor b_zeros, ZeroOfEachLine(context, b, 1));
    const auto code = [](const Tensor& zeros, int64_t line) {
      return kernels::ZeroPoint{zeros.dtype() == DType::kInt8, static_cast<int>(zeros.IntAt(line))};
    };

    const size_t rank = std::max(a.size(), b.size()) - 2;
    const auto strides = [&](Ints shape) {
      return BroadcastStrides(shape.first(shape.size() - 2), rank);
    };
    absl::Status status;
    Walk(Ints(context.output().shape()).first(rank), {strides(a), strides(b)})
        .Visit([&](const Walk::Run& run) {
          for (int64_t i = 0; i < run.count && status.ok(); ++i) {
            const int64_t left = run.offsets[0] + i * run.steps[0],
                          right = run.offsets[1] + i * run.steps[1];
            std::fill_n(packed.mutable_data<uint32_t>(), packed.size(), 0);
            for (int64_t column = 0; column < columns; ++column) {
              kernels::PackIntegers(product,
                                    {context.input(1).data<uint8_t>() + right * depth * columns, 1,
                                     depth, 1, columns},
                                    column, code(b_zeros, right * columns + column),
                                    packed.mutable_data<uint32_t>());
            }
            const auto encode = [&](const Block& block) {
              for (int64_t row = 0, line = left * rows + block.first; row < block.rows;
                   ++row, ++line) {
                kernels::EncodeIntegers(
                    product, {context.input(0).data<uint8_t>() + line * depth, 1, depth},
                    code(a_zeros, line), block.words + row * product.row_size());
              }
              return product.Rows(block.words, block.rows);
            };
            const auto multiply = [&](const Block& block, const kernels::WordRows& encoded,
                                      int64_t column) {
              const auto sums = product.Multiply(encoded, block.weights, column, block.sums);
              int32_t* to = context.output().mutable_data<int32_t>() +
                            ((run.position + i) * rows + block.first) * columns + column;
              for (int64_t row = 0; row < sums.rows; ++row)
                std::copy_n(&sums(row, 0), sums.columns, to + row * columns);
            };
            status = BlockedProduct{product, packed.data<uint32_t>(), rows}.Run(context, encode,
                                                                                multiply);
          }
        });
    return status;
  }

 private:
  // A vector is a row on the left, and a column on the right.
  template <typename List>
  static List AsMatrices(List shape, int side) {
    if (shape.size() == 1) shape.insert(shape.begin() + side, 1);
    return shape;
  }

  // A vector of zero points is for the rows on the left, and for the columns on the right.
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

  const kernels::WordTile& tile_;
};

template Factory Make<MatMulInteger>;

}  // namespace ragtime::ops
