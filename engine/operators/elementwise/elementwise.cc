#include "engine/operators/elementwise/elementwise.h"

#include <algorithm>

#include "engine/operators/shape/copying.h"
#include "engine/tensor/strided_copy.h"

namespace ragtime::ops {
namespace {

// Three operands of this many floats fit the first level of the cache, beside the output.
constexpr int64_t kBlockElements = 2 << 10;

Walk WalkOver(const Shape& shape, std::initializer_list<const Tensor*> operands) {
  std::array<Strides, Walk::kMaxOperands> strides;
  strides.fill(Strides(shape.size()));
  std::ranges::transform(operands, strides.begin(), [&](const Tensor* operand) {
    return BroadcastStrides(operand->shape(), shape.size());
  });
  return {shape, {strides[0], strides[1], strides[2]}};
}

// Holds one block of an operand that broadcasts. A scalar, or a vector with an element for each
// column, is the same in the next block, and is then not spread again.
class Spreader {
 public:
  // Returns the elements of a block as a dense array.
  const void* Dense(const Blocks& blocks, const Blocks::Block& block, int operand,
                    const Tensor& tensor) {
    const void* dense = elements_;
    DispatchOnSize(ElementBytes(tensor.dtype()), [&]<typename T>(T) {
      const kernels::Matrix<const T> from = blocks.Of(block, operand, tensor.data<T>());
      if (from.column_stride == 1 && (from.rows == 1 || from.row_stride == from.columns)) {
        dense = from.data;
        return;
      }
      const std::array wanted = {block.offsets[operand], block.rows, block.columns};
      if (std::exchange(held_, wanted) != wanted)
        CopyMatrix<T>(from, {reinterpret_cast<T*>(elements_), from.rows, from.columns});
    });
    return dense;
  }

 private:
  alignas(64) std::byte elements_[kBlockElements * sizeof(int64_t)];
  std::array<int64_t, 3> held_ = {};
};

}  // namespace

absl::Status Elementwise::Infer(ValueInfos in, absl::Span<ValueInfo> out) const {
  for (const ValueInfo& input : in) {
    RAGTIME_ASSIGN_OR_RETURN(out[0].shape, Broadcast(out[0].shape, input.shape));
  }
  return absl::OkStatus();
}

// A row takes in every axis from the first one along which any constant input varies.
std::optional<int> Elementwise::RowRank(ValueInfos in) const {
  int rank = 0;
  for (const ValueInfo& input : in) {
    if (!input.is_constant()) continue;
    const auto* varying = std::ranges::find_if(input.shape, [](const Dim& d) { return d != 1; });
    rank = std::max(rank, static_cast<int>(input.shape.end() - varying));
  }
  return rank;
}

void Elementwise::ForEachStretch(OpContext& context, std::initializer_list<const Tensor*> operands,
                                 absl::FunctionRef<void(const Stretch&)> visit, int64_t cost) {
  Tensor& output = context.output();
  const auto results_at = [&, bytes = ElementBytes(output.dtype())](int64_t position) {
    return output.mutable_data() + position * bytes;
  };
  const int64_t size = output.size();
  if (std::ranges::all_of(operands, [&](const Tensor* each) { return each->size() == size; })) {
    context.parallel().For(size, cost, [&](int64_t begin, int64_t end) {
      Stretch stretch = {.output = results_at(begin), .count = end - begin};
      std::ranges::transform(operands, stretch.operands.begin(), [&](const Tensor* operand) {
        return operand->data() + begin * ElementBytes(operand->dtype());
      });
      visit(stretch);
    });
    return;
  }

  const Walk walk = WalkOver(output.shape(), operands);
  const Blocks blocks({walk.axes().begin(), walk.axes().end()}, kBlockElements, kBlockElements);
  const auto visit_blocks = [&](int64_t begin, int64_t end) {
    Spreader spreaders[Walk::kMaxOperands];
    for (int64_t number = begin; number < end; ++number) {
      const Blocks::Block block = blocks[number];
      Stretch stretch = {.output = results_at(block.position), .count = block.rows * block.columns};
      for (int i = 0; i < std::ssize(operands); ++i)
        stretch.operands[i] = spreaders[i].Dense(blocks, block, i, *operands.begin()[i]);
      visit(stretch);
    }
  };
  ForBlocks(context.parallel(), blocks, cost, visit_blocks);
}

void Elementwise::ForEachRun(OpContext& context, std::initializer_list<const Tensor*> operands,
                             Walk::Visitor visit) {
  const Walk walk = WalkOver(context.output().shape(), operands);
  context.parallel().For(walk.size(), 1,
                         [&](int64_t begin, int64_t end) { walk.Visit(begin, end, visit); });
}

std::vector<Dim> Elementwise::ZipSymbolicValues(
    ValueInfos in, Ints shape, absl::FunctionRef<Dim(const Dim&, const Dim&)> function) {
  const std::optional<Dims> a = in[0].Elements();
  const std::optional<Dims> b = in[1].Elements();
  std::vector<Dim> symbolic_values;
  if (in.size() != 2 || !a || !b || CountElements(shape) == 0) return symbolic_values;
  const auto strides = [&](int i) { return BroadcastStrides(*in[i].StaticShape(), shape.size()); };
  Walk(shape, {strides(0), strides(1)}).Visit([&](const Walk::Run& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      symbolic_values.push_back(function((*a)[run.offsets[0] + i * run.steps[0]],
                                         (*b)[run.offsets[1] + i * run.steps[1]]));
    }
  });
  return symbolic_values;
}

}  // namespace ragtime::ops
