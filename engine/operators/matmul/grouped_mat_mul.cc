#include "engine/framework/define.h"

namespace ragtime::ops {

// Multiplies each row by the matrices that it selects, as a mixture of experts does. The lowering
// of GroupedMatMul has seen to transB and to the bias.
class GroupedProducts : public Operator {
 public:
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Dims &x = in[kRows].shape, &weights = in[kMatrices].shape, &groups = in[kGroups].shape;
    if (x.size() != 2 || weights.size() != 3 || groups.size() != 2 ||
        DefinitelyUnequal(x[0], groups[0]) || DefinitelyUnequal(x[1], weights[1])) {
      return Invalid("cannot multiply {} by the matrices {} that {} selects", ToString(x),
                     ToString(weights), ToString(groups));
    }
    out[0].shape = {MergeDims(x[0], groups[0]), groups[1], weights[2]};
    return absl::OkStatus();
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return {"", NumElements(out[0].shape) * in[kRows].shape[1]};
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor &x = context.input(kRows), &weights = context.input(kMatrices),
                 &groups = context.input(kGroups);
    const int64_t depth = weights.shape()[1], columns = weights.shape()[2];
    for (int64_t i = 0; i < groups.size(); ++i) {
      if (groups.IntAt(i) < 0 || groups.IntAt(i) >= weights.shape()[0])
        return Invalid("there is no group {} among {}", groups.IntAt(i), weights.shape()[0]);
    }
    Dispatch<kFloats>(x.dtype(), [&]<typename T>(T) {
      context.parallel().For(groups.size(), depth * columns, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const T* row = x.data<T>() + i / groups.shape()[1] * depth;
          const T* line = weights.data<T>() + groups.IntAt(i) * depth * columns;
          T* const sums = context.output().mutable_data<T>() + i * columns;
          std::fill_n(sums, columns, 0);
          for (int64_t k = 0; k < depth; ++k, line += columns) {
#pragma omp simd
            for (int64_t j = 0; j < columns; ++j) sums[j] += row[k] * line[j];
          }
        }
      });
    });
    return absl::OkStatus();
  }

 private:
  enum Input { kRows, kMatrices, kGroups };
};

std::unique_ptr<Operator> MakeGroupedProducts(NodeReader& node) {
  return Make<GroupedProducts>(node);
}

}  // namespace ragtime::ops
