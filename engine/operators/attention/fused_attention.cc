#include <algorithm>
#include <array>
#include <cstdlib>

#include "engine/framework/define.h"
#include "engine/operators/matmul/gemm.h"
#include "kernels/f32/attention.h"

namespace ragtime::ops {
namespace {

// A tensor as a stack of matrices, seen through a transpose and broadcast to `rank` axes.
class Stack {
 public:
  Stack() = default;
  Stack(const Tensor& tensor, Ints order, size_t rank)
      : shape_(Permuted(tensor.shape(), order)),
        strides_(Permuted(BroadcastStrides(tensor.shape(), tensor.rank()), order)) {
    shape_.insert(shape_.begin(), rank - order.size(), 1);
    strides_.insert(strides_.begin(), rank - order.size(), 0);
  }

  int64_t rows() const { return shape_[shape_.size() - 2]; }
  int64_t columns() const { return shape_.back(); }
  Ints batch() const { return Ints(shape_).first(shape_.size() - 2); }

  // Returns matrix `index` of the `batch` that all operands broadcast to.
  template <typename T>
  kernels::Matrix<T> At(T* data, Ints batch, int64_t index, int64_t rows, int64_t columns) const {
    for (size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) {
      data += index % batch[axis] * strides_[axis];
    }
    return {data, rows, columns, strides_[batch.size()], strides_.back()};
  }

 private:
  Shape shape_;
  Strides strides_;
};

}  // namespace

// Computes softmax(scale * q * k + mask) * v. FuseAttention makes this node. Each operand is read
// through a transpose, which its `order` attribute gives, and k is then features x keys. The output
// is written through a transpose too.
class FusedAttention : public Operator {
 public:
  explicit FusedAttention(NodeReader& node)
      : options_{node.isa(), node.Require<float>("scale"), node.Flag("zero_nan_weights"),
                 node.Flag("zero_masked_rows")},
        orders_{node.Require<Shape>("q_order"), node.Require<Shape>("k_order"),
                node.Require<Shape>("v_order"), node.Require<Shape>("mask_order")},
        output_order_(node.Require<Shape>("output_order")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const auto shape = [&](Input i) { return Permuted(in[i].shape, orders_[i]); };
    RAGTIME_ASSIGN_OR_RETURN(Dims scores, MatMulShape(shape(kQ), shape(kK)));
    RAGTIME_ASSIGN_OR_RETURN(scores, Broadcast(scores, shape(kMask)));
    RAGTIME_ASSIGN_OR_RETURN(const Dims result, MatMulShape(scores, shape(kV)));
    out[0].shape = Permuted(result, output_order_);
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const size_t rank = output_order_.size();
    std::array<Stack, 4> in;
    for (int i = 0; i < context.input_count(); ++i)
      in[i] = Stack(context.input(i), orders_[i], rank);
    Tensor& y = context.output();
    const Stack out(y, InverseOrder(output_order_), rank);
    const Ints batch = out.batch();
    const int64_t keys = in[kV].rows();
    const int64_t features = in[kQ].columns();
    if (keys == 0) {
      std::fill_n(y.mutable_data<float>(), y.size(), 0.0F);
      return absl::OkStatus();
    }

    const auto head = [&](int64_t index) -> kernels::AttentionHead {
      const auto matrix = [&](Input i, int64_t rows, int64_t columns) {
        return in[i].At(context.input(i).data<float>(), batch, index, rows, columns);
      };
      return {matrix(kQ, out.rows(), features), matrix(kK, features, keys).Transposed(),
              matrix(kV, keys, out.columns()),
              context.has_input(kMask) ? matrix(kMask, out.rows(), keys)
                                       : kernels::Matrix<const float>(),
              out.At(y.mutable_data<float>(), batch, index, out.rows(), out.columns())};
    };
    const int64_t heads = CountElements(batch);
    const int64_t blocks = kernels::Attention::Blocks(options_.isa, head(0));
    const int64_t floats = kernels::Attention::ScratchSize(options_.isa, head(0));
    const int64_t depths = features + out.columns();
    const int64_t query_cost =
        2 * (depths + keys) + keys * depths / Parallel::kMultiplyAddsPerElement;
    const Parallel::Split split =
        context.parallel().Divide(blocks * heads, out.rows() / blocks * query_cost);
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             context.Allocate(DType::kFloat32, {split.threads, floats}));
    // The heads take turns at a block of queries if that spares copying its mask for each of them.
    // With many keys, it matters more that one head's keys and values stay in the cache.
    constexpr int64_t kManyKeys = 256;
    const kernels::Matrix<const float> mask = head(0).mask;
    const bool take_turns =
        mask.row_stride != 0 && keys < kManyKeys && mask.data == head(heads - 1).mask.data;
    context.parallel().For(split, [&](int thread, int64_t begin, int64_t end) {
      kernels::Attention attention(options_, scratch.mutable_data<float>() + thread * floats);
      for (int64_t task = begin; task < end; ++task) {
        const auto [slow, fast] = std::div(task, take_turns ? heads : blocks);
        attention.Run(head(take_turns ? fast : slow), take_turns ? slow : fast);
      }
    });
    return absl::OkStatus();
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    const Dims keys = Permuted(in[kK].shape, orders_[kK]);
    return {"attention", (NumElements(in[kQ].shape) + NumElements(out[0].shape)) * keys.back()};
  }

 private:
  enum Input { kQ, kK, kV, kMask };

  const kernels::Attention::Options options_;
  const std::array<Shape, 4> orders_;
  const Shape output_order_;
};

std::unique_ptr<Operator> MakeFusedAttention(NodeReader& node) {
  return Make<FusedAttention>(node);
}

}  // namespace ragtime::ops
