// Depthwise convolution of a rectangle of pixels, whose windows all lie inside the input.

#include "Halide.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

// With a fixed kWidth and kStride there is no dilation, and neighbouring pixels share their loads.
// If both are 0, the kernel takes any window.
template <int kWidth, int kStride>
class Depthwise : public Halide::Generator<Depthwise<kWidth, kStride>> {
 public:
  template <typename T>
  using Input = Halide::GeneratorInput<T>;
  using Floats = Halide::Buffer<float>;

  Input<Floats> input{"input", 4};      // (channel, x, line of the window, y of the output)
  Input<Floats> weights{"weights", 3};  // (channel, column of the window, line of the window)
  Input<Floats> bias{"bias", 1};
  Input<int32_t> stride{"stride"};
  Input<int32_t> dilation{"dilation"};
  Input<bool> add_residual{"add_residual"};
  Input<Floats> residual{"residual", 3};
  Input<float> low{"low"};
  Input<float> high{"high"};
  // The place to prefetch from: the input line after those that the first windows read.
  Input<const void*> ahead{"ahead"};
  Halide::GeneratorOutput<Floats> output{"output", 3};  // (channel, x, y)

  void generate() {
    using Halide::TailStrategy;
    constexpr bool kTuned = kWidth > 0;
    Halide::Var c("c"), x("x"), y("y");
    Halide::RDom tap(0, kTuned ? Expr{kWidth} : weights.dim(1).extent(), 0, weights.dim(2).extent(),
                     "tap");
    const Expr from = kTuned ? x * kStride + tap.x : x * stride + tap.x * dilation;

    Halide::Func sum("sum");
    Halide::Func prefetched = PrefetchNextLines(x, y);
    sum(c, x, y) = kTuned ? After(prefetched(x, y), bias(c)) : bias(c);
    sum(c, x, y) += input(c, from, tap.y, y) * weights(c, tap.x, tap.y);
    output(c, x, y) = select(add_residual, BoundedSum(sum(c, x, y), residual(c, x, y), low, high),
                             Bounded(sum(c, x, y), low, high));

    StartAtZero(input, weights, bias, residual, output);

    // A tile holds vectors of channels for several pixels, in registers. Tiles advance along the
    // channels first, as memory does. The last tile of a row overlaps the one before it, and
    // computes some results again.
    const Tiling tiling = TilingFor(this->get_target());
    const int lanes = this->template natural_vector_size<float>();
    Halide::Var channels("channels"), pixels("pixels");
    const auto tile = [&](Halide::Stage stage, int width, int count) {
      stage.tile(c, x, channels, pixels, c, x, width, count, TailStrategy::ShiftInwards)
          .vectorize(c, std::min(width, lanes))
          .unroll(c)
          .unroll(x)
          .specialize(add_residual);
    };
    const Expr line = output.dim(1).extent();
    if (kTuned) {
      const int most = PixelsInTile(tiling), least = std::min(most, kLeastDepthwisePixels);
      if (most > least) {
        const Expr saves_a_tile = (line + most - 1) / most < (line + least - 1) / least;
        tile(output.specialize(saves_a_tile), tiling.depthwise_channels, most);
      }
      tile(static_cast<Halide::Func>(output), tiling.depthwise_channels, least);
      prefetched.compute_at(output, pixels);
      sum.compute_at(output, channels).vectorize(c, lanes).unroll(c).unroll(x);
      sum.update()
          .reorder(x, tap.x, c, tap.y)
          .vectorize(c, lanes)
          .unroll(c)
          .unroll(x)
          .unroll(tap.x);
      return;
    }
    const Expr all = output.dim(0).extent();
    sum.compute_at(output, channels).update().reorder(c, x, tap.x, tap.y);
    tile(output.specialize(all >= 2 * lanes && line >= kLeastDepthwisePixels), 2 * lanes,
         kLeastDepthwisePixels);
    for (const int width : {4 * lanes, lanes}) tile(output.specialize(all >= width), width, 1);
    tile(static_cast<Halide::Func>(output), 1, 1);
    sum.unroll(x).specialize(all >= lanes).vectorize(c, lanes).unroll(c);
    sum.update().unroll(x).specialize(all >= lanes).vectorize(c, lanes).unroll(c);
  }

 private:
  // On x86, each input pixel of a line takes an address register. For Arm, LLVM loads all that a
  // line of the window needs before it multiplies, and that has to fit beside the sums.
  int PixelsInTile(const Tiling& tiling) const {
    constexpr int kRegistersForAVector = 15;
    if (this->get_target().arch != Halide::Target::ARM)
      return kWidth == 3 && kStride == 1 ? tiling.depthwise_pixels : kLeastDepthwisePixels;
    return std::min(tiling.depthwise_pixels,
                    (kRegistersForAVector + kStride - 2 * kWidth) / (kStride + 1));
  }

  // A tile reads a little from each of many places, which the processor's own prefetcher does not
  // follow. Each pixel therefore prefetches the input that the pixel below it will be the first to
  // read.
  Halide::Func PrefetchNextLines(const Halide::Var& x, const Halide::Var& y) {
    const Expr step = kStride * input.dim(1).stride();
    const Expr lines = input.dim(3).stride();
    Halide::RDom part(0, (step + kCacheLineFloats - 1) / kCacheLineFloats);
    Expr all = 0;
    for (int line = 0; line < kStride; ++line) {
      all = all | Prefetch(ahead, y * lines + line * input.dim(2).stride() + x * step +
                                      part * kCacheLineFloats);
    }
    Halide::Func prefetched("prefetched");
    prefetched(x, y) = 0;
    if (kStride > 0) prefetched(x, y) = prefetched(x, y) | all;
    return prefetched;
  }
};

using AnyDepthwise = Depthwise<0, 0>;
using Depthwise31 = Depthwise<3, 1>;
using Depthwise32 = Depthwise<3, 2>;
using Depthwise51 = Depthwise<5, 1>;
using Depthwise52 = Depthwise<5, 2>;

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::AnyDepthwise, depthwise)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::Depthwise31, depthwise_3_1)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::Depthwise32, depthwise_3_2)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::Depthwise51, depthwise_5_1)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::Depthwise52, depthwise_5_2)
