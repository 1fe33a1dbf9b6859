// ragtime.ClipGradient, which engine/gradients/nodes.h describes.

#include "engine/operators/elementwise/elementwise.h"

namespace ragtime::ops {

class ClipGradient : public Elementwise {
 public:
  absl::Status Compute(OpContext& context) const override {
    Dispatch<kFloats>(context.input(0).dtype(), [&]<typename T>(T zero) {
      const T low = *context.input(2).data<T>(), high = *context.input(3).data<T>();
      Zip<T, T>(context, context.input(0), context.input(1),
                [=](T dy, T y) { return ((y > low) & (y < high)) ? dy : zero; });
    });
    return absl::OkStatus();
  }
};

std::unique_ptr<Operator> MakeClipGradient(NodeReader& node) { return Make<ClipGradient>(node); }

}  // namespace ragtime::ops
