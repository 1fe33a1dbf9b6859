#include <algorithm>

#include "engine/framework/define.h"

namespace ragtime::ops {

class NonZero : public Operator {
  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kInt64; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = {in[0].rank(), Dim::Unknown()};
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    return Dispatch<kComputable>(x.dtype(), [&]<typename T>(T zero) -> absl::Status {
      const T* values = x.data<T>();
      const int64_t size = x.size();
      const int64_t count = size - std::count(values, values + size, zero);
      RAGTIME_ASSIGN_OR_RETURN(context.output(),
                               context.AllocateOutput(DType::kInt64, {x.rank(), count}));
      auto* column = context.output().mutable_data<int64_t>();
      Pacer pacer(context.parallel());
      for (int64_t i = 0; i < size && pacer.Continue(x.rank()); ++i) {
        if (values[i] == zero) continue;
        for (int64_t axis = x.rank() - 1, rest = i; axis >= 0; rest /= x.shape()[axis--]) {
          column[axis * count] = rest % x.shape()[axis];
        }
        ++column;
      }
      return absl::OkStatus();
    });
  }
};

std::unique_ptr<Operator> MakeNonZero(NodeReader& node) { return Make<NonZero>(node); }

}  // namespace ragtime::ops
