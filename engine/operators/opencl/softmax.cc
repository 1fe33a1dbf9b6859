// Softmax and LogSoftmax.

#include "kernels/opencl/softmax.h"

#include "engine/operators/opencl/define.h"

namespace ragtime::ops::cl {
namespace {

class Softmax : public DeviceOperator {
 public:
  explicit Softmax(Parts& parts)
      : DeviceOperator(parts, "softmax"),
        takes_logarithm_(parts.node.op() == "LogSoftmax"),
        flattens_(parts.node.opset() < 13),
        axis_(parts.node.Int("axis", flattens_ ? 1 : -1)) {}

  absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const override {
    opencl::Softmax softmax = {.storage = storage(),
                               .takes_logarithm = takes_logarithm_,
                               .input = InputMemory(items, 0),
                               .output = OutputMemory(items)};
    for (const OpContext& context : items) {
      const Tensor x = Operand(context, 0);
      opencl::Axis axis = AxisOf(x.shape(), AxisIn(x, axis_));
      if (flattens_) axis = {axis.outer, axis.length * axis.inner, 1};
      softmax.items.push_back({axis, OffsetOf(x)});
    }
    return softmax.Run(stream);
  }

 private:
  const bool takes_logarithm_;
  const bool flattens_;  // Old opsets take all the axes from `axis_` on as one.
  const int64_t axis_;
};

}  // namespace

std::unique_ptr<Operator> MakeSoftmax(Parts& parts) { return std::make_unique<Softmax>(parts); }

}  // namespace ragtime::ops::cl
