#include <algorithm>
#include <cmath>

#include "engine/operators/shape/copying.h"
#include "engine/operators/vision/filter.h"
#include "engine/operators/vision/resampling.h"
#include "engine/tensor/lines.h"
#include "engine/tensor/padding.h"

namespace ragtime::ops {

class Resize : public Operator {
 public:
  explicit Resize(NodeReader& node)
      : mode_(node.Choice<Mode>("mode", {"nearest", "linear", "cubic"})),
        mapping_(node.Choice<Mapping>(
            "coordinate_transformation_mode",
            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
             "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(node.Choice<Rounding>(
            "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        aspect_(node.Choice<Aspect>("keep_aspect_ratio_policy",
                                    {"stretch", "not_larger", "not_smaller"})),
        antialias_(node.Flag("antialias")),
        exclude_outside_(node.Flag("exclude_outside")),
        cubic_a_(node.Float("cubic_coeff_a", -0.75F)),
        beyond_(node.Float("extrapolation_value", 0)),
        axes_(node, "axes", 4),
        scales_input_(node.opset() < 11 ? 1 : 2) {
    if (node.opset() < 11) {
      mapping_ = kAsymmetric;
      rounding_ = kTowardsScale;
    }
    if (mode_ != kNearest && !kFloats.Has(node.input(0).info.dtype))
      node.Fail(Unsupported("only floats can be interpolated"));
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const std::vector<Axis> axes, AxesFor(in));
    for (const Axis& axis : axes) out[0].shape.push_back(axis.size);
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    RAGTIME_ASSIGN_OR_RETURN(const std::vector<Axis> axes, AxesFor(context.InputInfos()));
    const Tensor& x = context.input(0);
    Shape changed;
    for (int i = 0; i < x.rank(); ++i) {
      if (axes[i].size != x.shape()[i] || axes[i].scale.value() != 1 || axes[i].start != 0 ||
          axes[i].end != 1)
        changed.push_back(i);
    }
    if (changed.empty()) CopyBroadcast(context.parallel(), x, context.output());

    // The axes change one at a time. Those that shrink go first, outermost first, and the others
    // innermost first. So the passes that move short runs have the least to move.
    const Shape& wanted = context.output().shape();
    auto* growing = std::stable_partition(changed.begin(), changed.end(),
                                          [&](int64_t i) { return wanted[i] < x.shape()[i]; });
    std::reverse(growing, changed.end());
    Tensor from = x;
    for (const int64_t i : changed) {
      Tensor to = context.output();
      if (i != changed.back()) {
        Shape shape = from.shape();
        shape[i] = wanted[i];
        RAGTIME_ASSIGN_OR_RETURN(to, context.Allocate(x.dtype(), shape));
      }
      RAGTIME_RETURN_IF_ERROR(Resample(context, axes[i], static_cast<int>(i), from, to));
      from = std::move(to);
    }
    return absl::OkStatus();
  }

 private:
  enum Mode { kNearest, kLinear, kCubic };
  enum Mapping {
    kHalfPixel,
    kSymmetric,
    kPytorch,
    kCorners,
    kAsymmetric,
    kHalfPixelForNearest,
    kCrop
  };
  enum Rounding { kHalfDown, kHalfUp, kFloor, kCeil, kTowardsScale };
  enum Aspect { kStretch, kNotLarger, kNotSmaller };
  enum Input { kRoi = 1, kSizes = 3 };

  static constexpr int64_t kCostOfLocating = 32;

  // A scale that comes from sizes is kept as their ratio. Each coordinate then takes one division,
  // which is exact wherever the coordinate is whole or lies halfway between two elements.
  struct Scale {
    double value() const { return to / from; }

    double to = 1;
    double from = 1;
  };

  struct Axis {
    Dim size;  // This is the output's size.
    Scale scale;
    double start = 0;
    double end = 1;
    bool by_scale = false;
  };

  absl::StatusOr<std::vector<Axis>> AxesFor(ValueInfos in) const {
    RAGTIME_ASSIGN_OR_RETURN(const std::optional<Shape> named, NamedAxes(axes_, in));
    const auto given = [](const ValueInfo& list) {
      return list.present() && NumElements(list.shape) != 0;
    };
    const ValueInfo& scales = in[scales_input_];
    const bool by_size = given(in[kSizes]) && !(given(scales) && scales.is_constant());
    const Dim count = std::ssize(*named);
    if (!MayEqual((by_size ? in[kSizes] : scales).shape, {count}) ||
        (given(in[kSizes]) && !by_size && in[kSizes].is_constant()) ||
        (mapping_ == kCrop && !MayEqual(in[kRoi].shape, {count * 2}))) {
      return Invalid("it needs either scales or sizes, and a roi to crop, for each of {} axes",
                     named->size());
    }

    std::vector<Axis> axes;
    for (const Dim& size : in[0].shape) axes.push_back({size});
    const Dims sizes = in[kSizes].Elements().value_or(Dims(named->size(), Dim::Unknown()));
    for (size_t i = 0; i < named->size(); ++i) {
      Axis& axis = axes[(*named)[i]];
      if (mapping_ == kCrop && in[kRoi].is_constant()) {
        axis.start = in[kRoi].tensor->DoubleAt(i);
        axis.end = in[kRoi].tensor->DoubleAt(named->size() + i);
      }
      if (by_size) {
        const bool numbers = sizes[i].is_number() && axis.size.is_number();
        if (numbers && (sizes[i].number() < 0 || (axis.size == 0 && sizes[i] != 0))) {
          return Invalid("cannot resize {} to {}", ToString(in[0].shape), ToString(sizes));
        }
        if (numbers && axis.size != 0)
          axis.scale = {static_cast<double>(sizes[i].number()),
                        static_cast<double>(axis.size.number())};
        axis.size = sizes[i];
      } else if (!scales.is_constant()) {
        axis.size = Dim::Unknown(axis.size.sources());
      } else {
        const auto scale = static_cast<float>(scales.tensor->DoubleAt(i));
        if (!(scale > 0)) return Invalid("scale {} is not positive", scale);
        axis.scale = {scale, 1};
        axis.by_scale = true;
        if (scale != 1) axis.size = Scaled(axis.size, scale);
      }
    }
    if (by_size && aspect_ != kStretch && !named->empty()) KeepAspect(in[0].shape, *named, axes);
    return axes;
  }

  static Dim Scaled(const Dim& size, float scale) {
    return size.is_number() ? Convert<int64_t>(static_cast<float>(size.number()) * scale)
                            : Dim::Unknown(size.sources());
  }

  void KeepAspect(DimSpan input, Ints named, std::vector<Axis>& axes) const {
    uint8_t sources = 0;
    Scale scale = axes[named[0]].scale;
    for (const int64_t i : named) {
      sources |= input[i].sources() | axes[i].size.sources();
      const double own = axes[i].scale.value();
      if (aspect_ == kNotLarger ? own < scale.value() : own > scale.value()) scale = axes[i].scale;
    }
    for (const int64_t i : named) {
      axes[i].scale = scale;
      if (sources != 0 || !input[i].is_number()) {
        axes[i].size = Dim::Unknown(sources);
        continue;
      }
      const double exact = static_cast<double>(input[i].number()) * scale.to / scale.from;
      axes[i].size = Convert<int64_t>(exact + 0.5);
    }
  }

  // Converts a distance in the output to one in the input. A scale that the file gives, such as
  // 0.6, has been rounded to FP32. Rounding the quotient likewise makes 3 / 0.6 come to 5 and not
  // just below, as it does in ONNX Runtime and in the frameworks that such files come from.
  static double Unscale(const Axis& axis, double distance) {
    const double quotient = distance * axis.scale.from / axis.scale.to;
    return axis.by_scale ? static_cast<float>(quotient) : quotient;
  }

  // Returns the input coordinate of an output index, or nullopt if a crop puts it outside the
  // input.
  std::optional<double> Locate(const Axis& axis, int64_t input_size, int64_t index) const {
    const auto x = static_cast<double>(index);
    const auto last_input = static_cast<double>(input_size - 1);
    const auto last_output = static_cast<double>(axis.size.number() - 1);
    switch (mapping_) {
      case kHalfPixel:
        return Unscale(axis, x + 0.5) - 0.5;
      case kSymmetric:  // The centres of the input and the output meet.
        return last_input / 2 + Unscale(axis, x - last_output / 2);
      case kPytorch:
        return last_output > 0 ? Unscale(axis, x + 0.5) - 0.5 : 0;
      case kCorners:
        return last_output > 0 ? x * last_input / last_output : 0;
      case kAsymmetric:
        return Unscale(axis, x);
      case kHalfPixelForNearest:
        return Unscale(axis, x + 0.5);
      case kCrop:
        break;
    }
    const double exact =
        last_output > 0 ? (axis.start * (last_output - x) + axis.end * x) * last_input / last_output
                        : (axis.start + axis.end) * last_input / 2;
    // The roi has been rounded too. That must not break a tie, or push an edge outside.
    const double error = (std::abs(axis.start) + std::abs(axis.end)) * last_input * 0x1p-24;
    const double tie = std::round(2 * exact) / 2;
    const double place = std::abs(exact - tie) <= error ? tie : exact;
    return place >= 0 && place <= last_input ? std::optional(place) : std::nullopt;
  }

  // A place outside a crop gets index 0, and is overwritten later.
  int64_t Nearest(const Axis& axis, int64_t input_size, int64_t index) const {
    const std::optional<double> place = Locate(axis, input_size, index);
    if (!place) return 0;
    const bool up = rounding_ == kCeil || (rounding_ == kTowardsScale && axis.scale.value() < 1);
    // With a scale that has been rounded, ONNX Runtime treats anything this close to a tie as a
    // tie.
    const double half = axis.by_scale ? 0.5 + 1e-6 : 0.5;
    const double rounded = rounding_ == kHalfDown ? std::ceil(*place - half)
                           : rounding_ == kHalfUp ? std::floor(*place + half)
                           : up                   ? std::ceil(*place)
                                                  : std::floor(*place);
    return std::clamp<int64_t>(Convert<int64_t>(rounded), 0, input_size - 1);
  }

  double Weight(double distance) const {
    const double d = std::abs(distance);
    const double a = cubic_a_;
    if (mode_ == kLinear) return std::max(1 - d, 0.0);
    return d <= 1  ? ((a + 2) * d - (a + 3)) * d * d + 1
           : d < 2 ? a * (((d - 5) * d + 8) * d - 4)
                   : 0;
  }

  // Fills `to`, whose shape differs from that of `from` only along `axis`.
  absl::Status Resample(OpContext& context, const Axis& plan, int axis, const Tensor& from,
                        Tensor& to) const {
    if (mode_ == kNearest) {
      RAGTIME_RETURN_IF_ERROR(Pick(context, plan, axis, from, to));
    } else {
      RAGTIME_RETURN_IF_ERROR(Dispatch<kFloats>(from.dtype(), [&]<typename T>(T) {
        return Interpolate<T>(context, plan, axis, from, to);
      }));
    }
    if (mapping_ != kCrop) return absl::OkStatus();

    RAGTIME_ASSIGN_OR_RETURN(const Tensor filler, PaddingScalar(to.dtype(), beyond_));
    const Lines lines(to.shape(), axis);
    const int64_t bytes = ElementBytes(to.dtype());
    Pacer pacer(context.parallel());
    for (int64_t i = 0; i < lines.length && pacer.Continue(lines.count); ++i) {
      if (Locate(plan, from.shape()[axis], i)) continue;
      CopyStrided(context.parallel(), {lines.count / lines.stride, lines.stride}, bytes,
                  filler.data(), {0, 0}, to.mutable_data() + i * lines.stride * bytes,
                  {lines.length * lines.stride, 1});
    }
    return absl::OkStatus();
  }

  absl::Status Pick(OpContext& context, const Axis& plan, int axis, const Tensor& from,
                    Tensor& to) const {
    const int64_t length = to.shape()[axis];
    RAGTIME_ASSIGN_OR_RETURN(Tensor table, context.Allocate(DType::kInt64, {length}));
    const absl::Span<int64_t> sources(table.mutable_data<int64_t>(), length);
    context.parallel().For(length, kCostOfLocating, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) sources[i] = Nearest(plan, from.shape()[axis], i);
    });
    if (!context.parallel().stopped()) Take(context.parallel(), from, axis, sources, to);
    return absl::OkStatus();
  }

  template <typename T>
  absl::Status Interpolate(OpContext& context, const Axis& plan, int axis, const Tensor& from,
                           Tensor& to) const {
    const int64_t size = from.shape()[axis];
    const int64_t length = to.shape()[axis];
    const double stretch = antialias_ ? std::max(1 / plan.scale.value(), 1.0) : 1;
    const double reach = (mode_ == kLinear ? 1 : 2) * stretch;
    const int64_t most_taps = std::min(Convert<int64_t>(std::ceil(2 * reach) + 1), size);
    RAGTIME_ASSIGN_OR_RETURN(Tensor ranges, context.Allocate(DType::kInt32, {length, 2}));
    RAGTIME_ASSIGN_OR_RETURN(Tensor shares, context.Allocate(from.dtype(), {length, most_taps}));
    const Filter<T> filter = {ranges.mutable_data<Taps>(), shares.mutable_data<T>(), most_taps};
    context.parallel().For(length, kCostOfLocating * most_taps, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        filter.taps[i] = Weigh(Locate(plan, size, i).value_or(0), size, stretch, reach,
                               filter.weights + i * most_taps);
      }
    });
    if (!context.parallel().stopped()) ApplyFilter(context.parallel(), filter, from, axis, to);
    return absl::OkStatus();
  }

  // Finds the elements within `reach` of `place`, and writes their weights. A tap outside the input
  // is dropped with exclude_outside, and otherwise adds its weight to the input's edge.
  template <typename T>
  Taps Weigh(double place, int64_t size, double stretch, double reach, T* weights) const {
    auto first = static_cast<int64_t>(std::floor(place - reach)) + 1;
    auto last = static_cast<int64_t>(std::ceil(place + reach)) - 1;
    const auto inside = [&](int64_t tap) { return std::clamp<int64_t>(tap, 0, size - 1); };
    if (exclude_outside_) {
      first = inside(first);
      last = inside(last);
    }
    const auto weight = [&](int64_t tap) {
      return Weight((static_cast<double>(tap) - place) / stretch);
    };
    double total = 0;
    for (int64_t tap = first; tap <= last; ++tap) total += weight(tap);
    const Taps taps = {static_cast<int32_t>(inside(first)),
                       static_cast<int32_t>(inside(last) - inside(first) + 1)};
    std::fill_n(weights, taps.count, 0);
    for (int64_t tap = first; tap <= last; ++tap)
      weights[inside(tap) - taps.first] += static_cast<T>(weight(tap) / total);
    return taps;
  }

  const Mode mode_;
  Mapping mapping_;
  Rounding rounding_;
  const Aspect aspect_;
  const bool antialias_;
  const bool exclude_outside_;
  const float cubic_a_;
  const float beyond_;
  const IntList axes_;
  const int scales_input_;
};

std::unique_ptr<Operator> MakeResize(NodeReader& node) { return Make<Resize>(node); }

}  // namespace ragtime::ops
