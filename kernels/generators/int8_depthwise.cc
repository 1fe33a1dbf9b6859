// Sums of (input - zero) * weights over the windows of a depthwise convolution, which all lie
// inside the input. They are added up as floats, and are exact while they stay below 2^24.

#include "Halide.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

// With a positive kStride, the window is 3x3 and neighbouring pixels share their loads. With 0, the
// kernel takes any window and stride.
template <int kStride>
class Int8Depthwise : public Halide::Generator<Int8Depthwise<kStride>> {
 public:
  template <typename T>
  using Input = Halide::GeneratorInput<T>;

  Input<Halide::Buffer<uint8_t>> input{"input", 4};    // (channel, x, line of the window, y)
  Input<Halide::Buffer<float>> weights{"weights", 3};  // (channel, column, line of the window)
  Input<Halide::Buffer<float>> totals{"totals", 1};    // The sum of each channel's weights.
  Input<float> zero{"zero"};
  Input<int32_t> stride{"stride"};
  Input<int32_t> dilation{"dilation"};
  Halide::GeneratorOutput<Halide::Buffer<int32_t>> output{"output", 3};  // (channel, x, y)

  void generate() {
    using Halide::cast, Halide::Expr, Halide::TailStrategy;
    constexpr bool kTuned = kStride > 0;
    Halide::Var c("c"), x("x"), y("y"), channels("channels"), pixels("pixels");
    Halide::RDom tap(0, kTuned ? Expr{3} : weights.dim(1).extent(), 0,
                     kTuned ? Expr{3} : weights.dim(2).extent(), "tap");
    const Expr from = kTuned ? x * kStride + tap.x : x * stride + tap.x * dilation;

    Halide::Func sum("sum");
    sum(c, x, y) = -zero * totals(c);
    sum(c, x, y) += cast<float>(cast<int32_t>(input(c, from, tap.y, y))) * weights(c, tap.x, tap.y);
    output(c, x, y) = cast<int32_t>(sum(c, x, y));

    StartAtZero(input, weights, totals, output);
    const int lanes = TilingFor(this->get_target()).int8_depthwise_channels;
    const auto tile = [&](Halide::Stage stage, int width, int count) {
      stage.tile(c, x, channels, pixels, c, x, width, count, TailStrategy::ShiftInwards)
          .vectorize(c)
          .unroll(x);
    };
    sum.compute_at(output, channels);
    if (kTuned) {
      tile(static_cast<Halide::Func>(output), lanes, kInt8DepthwisePixels);
      sum.vectorize(c).unroll(x);
      sum.update().reorder(c, x, tap.x, tap.y).vectorize(c).unroll(x).unroll(tap.x).unroll(tap.y);
      return;
    }
    const Expr is_wide = output.dim(0).extent() >= lanes;
    tile(output.specialize(is_wide), lanes, 1);
    tile(static_cast<Halide::Func>(output), 1, 1);
    sum.specialize(is_wide).vectorize(c, lanes);
    sum.update().reorder(c, x, tap.x, tap.y).specialize(is_wide).vectorize(c, lanes);
  }
};

using AnyInt8Depthwise = Int8Depthwise<0>;
using Int8Depthwise1 = Int8Depthwise<1>;
using Int8Depthwise2 = Int8Depthwise<2>;

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::AnyInt8Depthwise, int8_depthwise)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::Int8Depthwise1, int8_depthwise_3_1)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::Int8Depthwise2, int8_depthwise_3_2)
