// The gradients of convolutions and pools. A convolution leads from an image to its windows, and a
// transposed one the other way, so each is the other's gradient.

#include <algorithm>
#include <numeric>

#include "engine/framework/axes.h"
#include "engine/gradients/backward.h"
#include "engine/gradients/nodes.h"
#include "engine/operators/conv/geometry.h"
#include "engine/operators/shape/transposing.h"

namespace ragtime::gradients {
namespace {

// One spatial axis. If its size is not known at load, `windows` is for a size that stands in.
struct SpatialAxis {
  int64_t extent() const { return (windows.kernel - 1) * windows.dilation + 1; }
  // How far the last window reaches past the image. It is negative if it ends before that does.
  int64_t overhang() const {
    return windows.At(windows.output - 1, windows.kernel - 1) + 1 - windows.input;
  }

  kernels::WindowAxis windows;
  bool has_size;
  bool has_pads;  // Whether they are the same for every size.
};

class ConvolutionRule {
 public:
  explicit ConvolutionRule(Backward& b)
      : b_(b),
        is_transposed_(b.node().op == "ConvTranspose"),
        groups_(b.node().Get<int64_t>("group", 1)),
        weights_(b.info(b.x(1)).shape),
        image_(is_transposed_ ? b.y() : b.x()) {}

  void Apply() {
    if (!FindAxes()) return;
    if (b_.wants(0)) b_.Give(0, is_transposed_ ? ToWindows() : ToImage());
    if (b_.wants(1)) {
      b_.Give(1, is_transposed_ ? ToWeights(b_.dy(), b_.x()) : ToWeights(b_.x(), b_.dy()));
    }
    if (b_.wants(2)) {
      Shape others = SpatialAxes();
      others.push_back(0);
      b_.Give(2, b_("ReduceSum", {b_.dy(), b_.List(others)}, {{"keepdims", int64_t{0}}}));
    }
  }

 private:
  bool FindAxes() {
    const int rank = b_.RankOf(b_.x());
    const Dims x = b_.info(b_.x()).shape;
    if (std::ssize(weights_) != rank || rank < 3 ||
        !NumElements(DimSpan(weights_).subspan(2)).is_number()) {
      b_.Fail(Unsupported("its gradient needs a kernel whose size is known at load"));
      return false;
    }
    Shape input = {1}, kernel;
    for (int axis = 2; axis < rank; ++axis) {
      constexpr int64_t kAnyLargeSize = 1 << 28;
      input.push_back(x[axis].is_number() ? x[axis].number() : kAnyLargeSize);
      kernel.push_back(weights_[axis].number());
    }
    const ops::Geometry geometry(
        b_.reader(), is_transposed_ ? ops::Geometry::kConvTranspose : ops::Geometry::kConv);
    const kernels::Windows windows = geometry.Resolve(input, kernel);
    const kernels::WindowAxis all[] = {windows.z, windows.y, windows.x};
    const bool is_same = b_.node().Get<std::string>("auto_pad", "").starts_with("SAME");
    for (int axis = 2; axis < rank; ++axis) {
      const kernels::WindowAxis& own = all[axis + 3 - rank];
      const bool depends_on_size = is_transposed_ ? b_.node().attributes.contains("output_shape")
                                                  : is_same && own.stride > 1;
      axes_.push_back({own, x[axis].is_number(), x[axis].is_number() || !depends_on_size});
    }
    if (std::ranges::all_of(axes_, &SpatialAxis::has_pads) || !(is_transposed_ || b_.wants(1)))
      return true;
    b_.Fail(Unsupported("this gradient needs pads that are known at load"));
    return false;
  }

  Shape SpatialAxes() const {
    Shape axes(axes_.size());
    std::iota(axes.begin(), axes.end(), 2);
    return axes;
  }

  Shape Each(absl::FunctionRef<int64_t(const SpatialAxis&)> of) const {
    Shape values;
    for (const SpatialAxis& axis : axes_) values.push_back(of(axis));
    return values;
  }

  Attributes WithPads(absl::FunctionRef<int64_t(const SpatialAxis&)> begin,
                      absl::FunctionRef<int64_t(const SpatialAxis&)> end) const {
    Shape pads = Each(begin);
    std::ranges::copy(Each(end), std::back_inserter(pads));
    return {{"dilations", Each([](const SpatialAxis& axis) { return axis.windows.dilation; })},
            {"group", groups_},
            {"pads", pads},
            {"strides", Each([](const SpatialAxis& axis) { return axis.windows.stride; })}};
  }

  // The attributes of the convolution from the image to its windows.
  Attributes Sliding() const {
    return WithPads([](const SpatialAxis& axis) { return axis.windows.pad_begin; },
                    [&](const SpatialAxis& axis) {
                      return is_transposed_ ? std::max<int64_t>(axis.overhang(), 0)
                                            : axis.windows.pad_end;
                    });
  }

  ValueId CutTo(ValueId value, ValueId like, ValueId starts = kNoValue) {
    const ValueId sizes = b_.Slice(b_.ShapeOf(like), 0, 2);
    const ValueId from = starts != kNoValue ? starts : b_.List(Shape(axes_.size(), 0));
    return b_("Slice", {value, from, b_.Plus(sizes, starts), b_.List(SpatialAxes())});
  }

  ValueId ToWindows() {
    const ValueId windows = b_("Conv", {b_.dy(), b_.x(1)}, Sliding());
    const auto has_spare = [](const SpatialAxis& axis) {
      return -axis.overhang() >= axis.windows.stride;
    };
    return std::ranges::any_of(axes_, has_spare) ? CutTo(windows, b_.x()) : windows;
  }

  // Without a stride, this is an ordinary convolution, and has the faster kernels of those.
  ValueId ToImage() {
    const auto is_dense = [](const SpatialAxis& axis) {
      return axis.windows.stride == 1 &&
             std::max(axis.windows.pad_begin, axis.windows.pad_end) < axis.extent();
    };
    if (!std::ranges::all_of(axes_, is_dense)) return Spread();
    return b_("Conv", {b_.dy(), MirroredWeights()},
              WithPads([](const auto& axis) { return axis.extent() - 1 - axis.windows.pad_begin; },
                       [](const auto& axis) { return axis.extent() - 1 - axis.windows.pad_end; }));
  }

  // Reverses the kernels, and swaps the filters with the channels within each group.
  ValueId MirroredWeights() {
    const Term weights = b_.x(1);
    const Term channels = b_.SizeOf(weights, 1), filters = b_.SizeOf(weights, 0) / groups_;
    const ValueId grouped =
        b_.ReshapeTo(weights, b_.Concat({b_.List({groups_}), filters, channels, b_.List({-1})}));
    const ValueId mirrored =
        b_.Slice(b_.Transpose(grouped, {0, 2, 1, 3}), 3, -1, -kMaxElements, -1);
    return b_.ReshapeTo(
        mirrored, b_.Concat({channels * groups_, filters, b_.Slice(b_.ShapeOf(weights), 0, 2)}));
  }

  // An axis of unknown size is made long enough for any image that has these windows, and then cut.
  ValueId Spread() {
    Attributes attributes = WithPads(
        [](const auto& axis) { return axis.has_pads ? axis.windows.pad_begin : 0; },
        [](const auto& axis) { return axis.has_size ? std::max<int64_t>(axis.overhang(), 0) : 0; });
    attributes["output_padding"] = Each([](const SpatialAxis& axis) {
      return axis.has_size ? std::max<int64_t>(-axis.overhang(), 0) : axis.windows.stride - 1;
    });
    const ValueId image = b_("ConvTranspose", {b_.dy(), b_.x(1)}, std::move(attributes));
    if (std::ranges::all_of(axes_, &SpatialAxis::has_size)) return image;
    std::vector<ValueId> starts(axes_.size());
    for (size_t i = 0; i < starts.size(); ++i)
      starts[i] = axes_[i].has_pads ? b_.List({0}) : AutomaticPad(static_cast<int>(i));
    return CutTo(image, image_, b_.Concat(starts));
  }

  // Computes the padding that auto_pad puts at the start of an axis.
  ValueId AutomaticPad(int i) {
    const Term covered =
        (b_.SizeOf(b_.y(), 2 + i) - 1) * axes_[i].windows.stride + axes_[i].extent();
    const Term both = b_.Apply("Max", {covered - b_.SizeOf(b_.x(), 2 + i), b_.List({0})});
    return b_.node().Get<std::string>("auto_pad", "") == "SAME_UPPER" ? both / 2 : (both + 1) / 2;
  }

  // The windows become the filters of a convolution that sums over the batch, and whose positions
  // are the kernel's taps. So its strides and dilations change places.
  ValueId ToWeights(ValueId image, ValueId windows) {
    Shape swap = SpatialAxes();
    swap.insert(swap.begin(), {1, 0});
    Shape grouped_swap(swap.size() + 1);
    std::iota(grouped_swap.begin(), grouped_swap.end(), 0);
    std::swap(grouped_swap[0], grouped_swap[2]);

    const Term batch = b_.SizeOf(image_, 0), channels = b_.SizeOf(b_.x(1), 1);
    const ValueId pixels = b_.Slice(b_.ShapeOf(image_), 0, 2);
    const ValueId grouped =
        b_.ReshapeTo(image, b_.Concat({batch, b_.List({groups_}), channels, pixels}));
    const ValueId by_channel = b_.ReshapeTo(b_.Transpose(grouped, grouped_swap),
                                            b_.Concat({channels, batch * groups_, pixels}));
    Attributes attributes = Sliding();
    std::swap(attributes["strides"], attributes["dilations"]);
    const ValueId taps = b_("Conv", {by_channel, b_.Transpose(windows, swap)}, attributes);
    return CutTo(b_.Transpose(taps, swap), b_.x(1));
  }

  Backward& b_;
  const bool is_transposed_;
  const int64_t groups_;
  const Dims weights_;
  const ValueId image_;
  std::vector<SpatialAxis> axes_;
};

void Convolution(Backward& b) { ConvolutionRule(b).Apply(); }

// MoveChannelsLast and MergeTransposes remove the Transposes again.
void Pool(Backward& b) {
  Attributes attributes = b.node().attributes;
  attributes.erase("storage_order");
  const Shape order = ChannelsLastOrder(std::max(b.RankOf(b.x()), 2));
  const ValueId gradient =
      b(b.node().op == "MaxPool" ? ops::kMaxPoolGradient : ops::kAveragePoolGradient,
        {b.Transpose(b.x(), order), b.Transpose(b.dy(), order)}, std::move(attributes));
  b.Give(0, b.Transpose(gradient, InverseOrder(order)));
}

constexpr GradientRule kConvolutionRules[] = {{"AveragePool MaxPool", Pool},
                                              {"Conv ConvTranspose", Convolution}};

}  // namespace
}  // namespace ragtime::gradients

constexpr ragtime::GradientRules ragtime::kConvolutionGradients = gradients::kConvolutionRules;
