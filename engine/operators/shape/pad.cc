#include <algorithm>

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

  absl::Status Compute(OpContext& context) const override {
    const ValueInfoList in = context.InputInfos();
    const Shape axes = **NamedAxes(axes_, in);
    const Shape pads = *pads_.Numbers(in);
    Shape changed;
    std::vector<std::pair<int64_t, int64_t>> pads_of(context.input(0).rank());
    for (size_t i = 0; i < axes.size(); ++i) {
      pads_of[axes[i]] = {pads[i], pads[axes.size() + i]};
      if (pads[i] != 0 || pads[axes.size() + i] != 0) changed.push_back(axes[i]);
    }
    return ChangeAxes(context, changed, [&](int axis, const Tensor& from, Tensor& to) {
      // Negative pads crop first, and positive pads then see only what is kept.
      const int64_t before = pads_of[axis].first;
      const int64_t kept = Kept(from.shape()[axis], before, pads_of[axis].second);
      const auto source = [&](int64_t i) {
        const int64_t place = Fold(i - std::max<int64_t>(before, 0), kept);
        return place < 0 ? -1 : place - std::min<int64_t>(before, 0);
      };
      PickAlong(axis, from, to, source, context.has_input(2) ? context.input(2) : filler_);
    });
  }

 private:
  enum Mode { kConstant, kReflect, kEdge, kWrap };

  static int64_t Kept(int64_t size, int64_t before, int64_t after) {
    return size + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  }

  // Returns the index that position `place` takes its value from, or -1 if it takes the constant.
  int64_t Fold(int64_t place, int64_t size) const {
    if (place >= 0 && place < size) return place;
    if (mode_ == kConstant) return -1;
    if (mode_ == kEdge || size == 1) return std::clamp<int64_t>(place, 0, size - 1);
    const int64_t period = mode_ == kWrap ? size : 2 * size - 2;
    const int64_t phase = (place % period + period) % period;
    return phase < size ? phase : period - phase;
  }

  const Mode mode_;
  const IntList pads_;
  const IntList axes_;
  Tensor filler_;
};

std::unique_ptr<Operator> MakePad(NodeReader& node) { return Make<Pad>(node); }

}  // namespace ragtime::ops
