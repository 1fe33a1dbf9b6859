#include <algorithm>

#include "engine/operators/shape/copying.h"
#include "engine/operators/vision/resampling.h"
#include "engine/tensor/padding.h"

namespace ragtime::ops {

class Pad : public Operator {
 public:
  explicit Pad(NodeReader& node)
      : mode_(node.Choice<Mode>("mode", {"constant", "reflect", "edge", "wrap"})),
        pads_(node, "pads", 1),
        axes_(node, "axes", 3) {
    if (!pads_.given()) node.Fail(Invalid("it has no pads"));
    const absl::StatusOr<Tensor> filler =
        PaddingScalar(node.input(0).info.dtype, node.Float("value", 0));
    node.Fail(filler.status());
    filler_ = filler.value_or(Tensor());
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(CheckScalar(in[2], "the value"));
    RAGTIME_ASSIGN_OR_RETURN(const std::optional<Shape> axes, NamedAxes(axes_, in));
    if (!axes) return Unranked(out);
    const Dims pads = pads_.Elements(in).value_or(Dims(2 * axes->size(), Dim::Unknown()));
    if (pads.size() != 2 * axes->size())
      return Invalid("pads {} are not two for each of {} axes", ToString(pads), axes->size());
    out[0].shape = in[0].shape;
    for (size_t i = 0; i < axes->size(); ++i) {
      Dim& size = out[0].shape[(*axes)[i]];
      const Dim before = pads[i], after = pads[axes->size() + i];
      const Dim padded = size + before + after;
      const bool numbers = size.is_number() && before.is_number() && after.is_number();
      const int64_t least = std::min(before.number(), after.number()),
                    most = std::max(before.number(), after.number());
      if (numbers && (least < -kMaxElements || padded.number() < 0 ||
                      (mode_ != kConstant && most > 0 &&
                       Kept(size.number(), before.number(), after.number()) < 1))) {
        return Invalid("cannot pad {} by {}", ToString(in[0].shape), ToString(pads));
      }
      size = padded;
    }
    return absl::OkStatus();
  }

  // Negative pads crop first. What is kept goes to the middle of the output, and then grows along
  // one axis after another.
  absl::Status Compute(OpContext& context) const override {
    const ValueInfoList in = context.InputInfos();
    const Shape axes = **NamedAxes(axes_, in);
    const Shape pads = *pads_.Numbers(in);
    const Tensor& x = context.input(0);
    Tensor& y = context.output();
    const Strides reads = DenseStrides(x.shape()), writes = DenseStrides(y.shape());
    const int64_t bytes = ElementBytes(x.dtype());

    Shape filled = x.shape();
    for (size_t i = 0; i < axes.size(); ++i)
      filled[axes[i]] = Kept(filled[axes[i]], pads[i], pads[axes.size() + i]);
    if (std::ranges::any_of(filled, [](int64_t size) { return size <= 0; })) {
      CopyBroadcast(context.parallel(), Filler(context).Reshaped({}), y);
      return absl::OkStatus();
    }
    const std::byte* from = x.data();
    std::byte* corner = y.mutable_data();
    for (size_t i = 0; i < axes.size(); ++i) {
      from -= std::min<int64_t>(pads[i], 0) * reads[axes[i]] * bytes;
      corner += std::max<int64_t>(pads[i], 0) * writes[axes[i]] * bytes;
    }
    CopyStrided(context.parallel(), filled, bytes, from, reads, corner, writes);

    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t axis = axes[i], before = std::max<int64_t>(pads[i], 0);
      Extend(context, filled, corner, axis, -before, 0);
      Extend(context, filled, corner, axis, filled[axis], y.shape()[axis] - before);
      filled[axis] = y.shape()[axis];
      corner -= before * writes[axis] * bytes;
    }
    return absl::OkStatus();
  }

 private:
  enum Mode { kConstant, kReflect, kEdge, kWrap };

  // `count` places take their values from the indices first, first + step, and so on.
  struct Run {
    int64_t first;
    int64_t step;
    int64_t count;
  };

  static int64_t Kept(int64_t size, int64_t before, int64_t after) {
    return size + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  }

  const Tensor& Filler(const OpContext& context) const {
    return context.has_input(2) ? context.input(2) : filler_;
  }

  // Returns the longest run that starts at `place`, which lies outside an axis of `size`.
  Run RunFrom(int64_t place, int64_t size) const {
    if (mode_ == kConstant || mode_ == kEdge || size == 1)
      return {std::clamp<int64_t>(place, 0, size - 1), 0, kMaxElements};
    const int64_t period = mode_ == kWrap ? size : 2 * size - 2;
    const int64_t phase = (place % period + period) % period;
    return phase < size ? Run{phase, 1, size - phase} : Run{period - phase, -1, period - phase};
  }

  // Fills the places from `begin` to `end` along one axis. They count from `corner`, where the part
  // of the output that is already `filled` starts.
  void Extend(OpContext& context, const Shape& filled, std::byte* corner, int64_t axis,
              int64_t begin, int64_t end) const {
    if (begin == end) return;
    const int64_t bytes = ElementBytes(context.output().dtype());
    const Strides writes = DenseStrides(context.output().shape());
    const bool is_constant = mode_ == kConstant;
    Strides reads = is_constant ? Strides(writes.size()) : writes;
    Shape slab = filled;
    Pacer pacer(context.parallel());
    for (int64_t place = begin; place < end; place += slab[axis]) {
      const Run run = RunFrom(place, filled[axis]);
      slab[axis] = std::min(run.count, end - place);
      reads[axis] = run.step * writes[axis];
      if (!pacer.Continue(CountElements(slab))) return;
      CopyStrided(context.parallel(), slab, bytes,
                  is_constant ? Filler(context).data() : corner + run.first * writes[axis] * bytes,
                  reads, corner + place * writes[axis] * bytes, writes);
    }
  }

  const Mode mode_;
  const IntList pads_;
  const IntList axes_;
  Tensor filler_;
};

std::unique_ptr<Operator> MakePad(NodeReader& node) { return Make<Pad>(node); }

}  // namespace ragtime::ops
