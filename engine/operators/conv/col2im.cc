#include <algorithm>

#include "engine/framework/define.h"
#include "engine/operators/conv/geometry.h"

namespace ragtime::ops {

// Adds each column into its window of an image, whose channels come first.
class Col2Im : public Operator {
 public:
  explicit Col2Im(NodeReader& node) : geometry_(node, Geometry::kConv) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const std::optional<Dims> image = in[1].Elements(), kernel = in[2].Elements();
    if (!image || !kernel) return Unranked(out);
    const auto is_wrong = [](const Dim& size) {
      return size.is_number() && (size.number() < 1 || size.number() > kMaxElements / 2);
    };
    absl::Status refusal = Invalid("columns of shape {} do not fit windows of {} in an image of {}",
                                   ToString(in[0].shape), ToString(*kernel), ToString(*image));
    if (in[0].rank() != 3 || std::ranges::any_of(*image, is_wrong) ||
        std::ranges::any_of(*kernel, is_wrong))
      return refusal;
    RAGTIME_ASSIGN_OR_RETURN(const Dims windows, geometry_.OutputShape(AsImage(*image), *kernel));
    const Dim channels = in[0].shape[1] / NumElements(*kernel);
    if (DefinitelyUnequal(channels * NumElements(*kernel), in[0].shape[1]) ||
        DefinitelyUnequal(NumElements(windows), in[0].shape[2]))
      return refusal;
    out[0].shape = {in[0].shape[0], channels};
    out[0].shape.insert(out[0].shape.end(), image->begin(), image->end());
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const ValueInfoList in = context.InputInfos();
    const kernels::Windows windows =
        geometry_.Resolve(AsImage(*in[1].StaticElements()), *in[2].StaticElements());
    Dispatch<kFloats>(context.input(0).dtype(), [&]<typename T>(T zero) {
      Pacer pacer(context.parallel());
      const T* columns = context.input(0).data<T>();
      T* const end = std::fill_n(context.output().mutable_data<T>(), context.output().size(), zero);
      for (T* image = context.output().mutable_data<T>(); image < end;
           image += windows.input_pixels(), columns += windows.taps() * windows.output_pixels()) {
        for (int64_t column = 0; column < windows.output_pixels(); ++column) {
          if (!pacer.Continue(windows.taps())) return;
          windows.ForEachTap(column, [&](int64_t tap, int64_t pixel) {
            image[pixel] += columns[tap * windows.output_pixels() + column];
          });
        }
      }
    });
    return absl::OkStatus();
  }

 private:
  // Returns the NHWC shape of one image of one channel, which is what Geometry takes.
  template <typename List>
  static List AsImage(List sizes) {
    sizes.insert(sizes.begin(), 1);
    sizes.push_back(1);
    return sizes;
  }

  const Geometry geometry_;
};

std::unique_ptr<Operator> MakeCol2Im(NodeReader& node) { return Make<Col2Im>(node); }

}  // namespace ragtime::ops
