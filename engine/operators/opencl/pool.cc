// MaxPool and AveragePool, and the reductions, among which are the global pools.

#include "engine/operators/conv/geometry.h"
#include "engine/operators/opencl/define.h"
#include "kernels/opencl/windows.h"

namespace ragtime::ops::cl {
namespace {

using opencl::Pooling;
using enum Pooling;

// One launch needs the same channels in all items.
class Pooled : public DeviceOperator {
 public:
  bool WritesImage() const override { return takes_images_; }

 protected:
  Pooled(Parts& parts, Pooling pooling)
      : DeviceOperator(parts, parts.node.Flag("images") ? "image pool" : "pool"),
        pooling_(pooling),
        takes_images_(parts.node.Flag("images")) {}

  virtual opencl::Images::Item ItemFor(const Tensor& x) const = 0;

  void TakeChannels(NodeReader& node, int first_axis) {
    const Dim channels = NumElements(DimSpan(node.input(0).info.shape).subspan(first_axis));
    if (!channels.is_number()) node.Fail(Unsupported("its number of channels is open"));
    channels_ = channels.number();
    if (takes_images_ && channels_ % opencl::kQuad != 0)
      node.Fail(Unsupported("its channels are not whole texels"));
  }

 private:
  absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const final {
    opencl::Images images = {
        storage(), InputMemory(items, 0), {}, OutputMemory(items), takes_images_};
    for (const OpContext& context : items) images.items.push_back(ItemFor(context.input(0)));
    return RunPool(stream, images, channels_, pooling_);
  }

  const Pooling pooling_;
  const bool takes_images_;
  int64_t channels_ = 0;
};

Pooling PoolingOf(std::string_view reduction) {
  if (reduction == "ReduceL2") return kPoolL2;
  if (reduction == "ReduceMax") return kPoolMax;
  if (reduction == "ReduceMin") return kPoolMin;
  return reduction == "ReduceSum" ? kPoolSum : kPoolMean;
}

}  // namespace

class Pool : public Pooled {
 public:
  explicit Pool(Parts& parts)
      : Pooled(parts, parts.node.op() == "ragtime.MaxPool"   ? kPoolMax
                      : parts.node.Flag("count_include_pad") ? kPoolMeanWithPadding
                                                             : kPoolMean),
        geometry_(parts.node, Geometry::kPool) {
    // A thread visits every tap, even in the padding.
    constexpr int64_t kMostTaps = 4096;
    const Shape& kernel = geometry_.kernel();
    if (kernel.size() > 2 || CountElements(kernel) > kMostTaps || parts.node.output_count() > 1) {
      parts.node.Fail(Unsupported("it has three axes, too many taps, or indices"));
    }
    TakeChannels(parts.node, parts.node.input(0).info.rank() - 1);
  }

 private:
  opencl::Images::Item ItemFor(const Tensor& x) const override {
    return {x.shape()[0], geometry_.Resolve(x.shape(), geometry_.kernel()), OffsetOf(x)};
  }

  const Geometry geometry_;
};

// Neighbouring axes are a line of pixels, under one window.
class Reduce : public Pooled {
 public:
  explicit Reduce(Parts& parts) : Pooled(parts, PoolingOf(parts.node.op())) {
    NodeReader& node = parts.node;
    const ValueInfoList in = {node.input(0).info,
                              node.has_input(1) ? node.input(1).info : ValueInfo()};
    const absl::StatusOr<Shape> axes =
        ResolveAxes(IntList(node, "axes", 1).Numbers(in).value_or(Shape()), in[0].rank());
    if (axes.ok() && !axes->empty()) {
      first_ = static_cast<int>(std::ranges::min(*axes));
      end_ = static_cast<int>(std::ranges::max(*axes)) + 1;
    }
    if (first_ == end_ || end_ - first_ != std::ssize(*axes))
      node.Fail(Unsupported("its axes are not known to be neighbours"));
    TakeChannels(node, end_);
  }

 private:
  opencl::Images::Item ItemFor(const Tensor& x) const override {
    const int64_t pixels = CountElements(x.shape(), first_, end_);
    return {CountElements(x.shape(), 0, first_),
            {.x = {.input = pixels, .kernel = pixels}},
            OffsetOf(x)};
  }

  int first_ = 0;
  int end_ = 0;
};

std::unique_ptr<Operator> MakePool(Parts& parts) { return std::make_unique<Pool>(parts); }
std::unique_ptr<Operator> MakeReduce(Parts& parts) { return std::make_unique<Reduce>(parts); }

}  // namespace ragtime::ops::cl
