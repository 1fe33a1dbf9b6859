// The maximum or the mean of each window, for all the images of a minibatch.

#include <limits>

#include "kernels/opencl/generators/items.h"

namespace ragtime::opencl {
namespace {

template <typename T>
class Pool : public Halide::Generator<Pool<T>> {
 public:
  WindowInputs<T> windows;
  Halide::GeneratorInput<int32_t> pooling{"pooling"};
  Halide::GeneratorOutput<Halide::Buffer<T>> output{"output", 3};  // (channel, 0, pixel)

  void generate() {
    windows.Locate();
    const auto is = [&](Pooling name) { return pooling == static_cast<int>(name); };
    const Expr neutral = select(is(Pooling::kMax), -std::numeric_limits<float>::infinity(), 0.0F);
    const Var channel("channel"), group("group"), pixel("pixel");
    const RDom k(0, windows.kernel_x, 0, windows.kernel_y, "k");
    const auto tap = windows.At(pixel, k.x, k.y);
    const Expr x = windows.Read(tap.inside, tap.start + channel, neutral);

    Func folded("folded");  // The result so far, and how many taps count.
    folded(channel, pixel) = {neutral, 0};
    const Halide::Tuple so_far = folded(channel, pixel);
    folded(channel, pixel) = {
        select(is(Pooling::kMax),
               kernels::KeepNan(x, strict_float(select(x > so_far[0], x, so_far[0]))),
               so_far[0] + x),
        so_far[1] +
            select(tap.inside || (is(Pooling::kMeanWithPadding) && tap.inside_padding), 1, 0)};
    output(channel, group, pixel) =
        StoredAs<T>(select(is(Pooling::kMax), so_far[0], so_far[0] / so_far[1]));

    // A global pool has few outputs, so a thread takes only one.
    kernels::StartAtZero(output);
    const Tiles tiles;
    tiles.Apply(output, 1, 1);
    windows.ComputeAt(output, tiles.thread);
    folded.compute_at(output, tiles.thread);
  }
};

using PoolFloats = Pool<float>;
using PoolHalves = Pool<uint16_t>;

}  // namespace
}  // namespace ragtime::opencl

HALIDE_REGISTER_GENERATOR(ragtime::opencl::PoolFloats, pool_floats)
HALIDE_REGISTER_GENERATOR(ragtime::opencl::PoolHalves, pool_halves)
