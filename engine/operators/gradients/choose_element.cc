// ragtime.ChooseElement, which engine/gradients/nodes.h describes.

#include <algorithm>

#include "engine/framework/define.h"
#include "engine/gradients/nodes.h"
#include "engine/tensor/lines.h"

namespace ragtime::ops {

class ChooseElement : public Operator {
 public:
  using Output = ChooseElementOutput;

  DType OutputType(ValueInfos in, int output) const override {
    return output == Output::kIndices ? DType::kInt64 : in[0].dtype;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[Output::kOneHot].shape = in[0].shape;
    out[Output::kIndices].shape = {in[0].rank()};
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& y = context.input(0);
    const Tensor& given = context.input(1);
    int64_t block = 0;
    bool fits = given.size() <= y.rank() && y.size() > 0;
    for (int axis = 0; fits && axis < given.size(); ++axis) {
      const int64_t size = y.shape()[axis], index = given.IntAt(axis);
      fits = index >= -size && index < size;
      if (fits) block = block * size + (index + size) % size;
    }
    if (!fits) {
      return Invalid("the output has the shape {}, and so no element {}", ToString(y.shape()),
                     ToString(Ints(given.data<int64_t>(), given.size())));
    }

    const int64_t count = CountElements(y.shape(), given.size());
    int64_t best = block * count;
    Dispatch<kFloats>(y.dtype(), [&]<typename T>(T) {
      const T* values = y.data<T>();
      for (int64_t i = best; i < (block + 1) * count; ++i) {
        if (Above(values[i], values[best])) best = i;
      }
      T* one_hot = context.output(Output::kOneHot).mutable_data<T>();
      std::fill_n(one_hot, y.size(), 0);
      one_hot[best] = 1;
      *context.output(Output::kValue).mutable_data<T>() = values[best];
    });
    for (int axis = y.rank(); axis-- > 0; best /= y.shape()[axis])
      context.output(Output::kIndices).mutable_data<int64_t>()[axis] = best % y.shape()[axis];
    return absl::OkStatus();
  }
};

std::unique_ptr<Operator> MakeChooseElement(NodeReader& node) { return Make<ChooseElement>(node); }

}  // namespace ragtime::ops
