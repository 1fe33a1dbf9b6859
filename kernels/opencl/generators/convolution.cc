// Dense and depthwise convolution, of all the images of a minibatch. A product is a dense one.

#include "kernels/opencl/generators/items.h"

namespace ragtime::opencl {
namespace {

template <typename T, bool kDepthwise>
class Convolution : public Halide::Generator<Convolution<T, kDepthwise>> {
 public:
  WindowInputs<T> windows;
  BufferInput<T> weights{"weights"};  // As Filters packs them.
  Halide::GeneratorInput<bool> add_residual{"add_residual"};
  BufferInput<T> residual{"residual"};
  ActivationInputs<T> activation;
  Halide::GeneratorOutput<Halide::Buffer<T>> output{"output", 3};  // (column, group, pixel)

  void generate() {
    windows.Locate();
    kDepthwise ? SumDepthwise() : SumDense();

    const Expr filter = group_ * columns() + column_;
    const Expr place = windows.items.FieldAt(kResidualOffset, pixel_) + filter +
                       (pixel_ - windows.items.FieldAt(kFirst, pixel_)) * columns() * groups();
    const Expr sum = sum_(column_, group_, pixel_);
    const Expr with_residual =
        Widened(StoredAs<T>(sum)) + Load(residual, select(add_residual, place, 0));
    output(column_, group_, pixel_) =
        StoredAs<T>(activation.Apply(select(add_residual, with_residual, sum), filter));

    // A thread's sums stay in registers. Its neighbours read the same pixels, and the cache serves
    // them.
    kernels::StartAtZero(weights, residual, activation.slopes, output);
    tiles_.Apply(output, kColumns, kPixels);
    windows.ComputeAt(output, tiles_.thread);
    sum_.compute_at(output, tiles_.thread)
        .bound_extent(column_, kColumns)
        .bound_extent(pixel_, kPixels);
    InRegisters(sum_);
    for (Func each : {windows.corner, windows.items.found})
      each.bound_extent(each.args()[0], kPixels).unroll(each.args()[0]);
    windows.items.found.update().unroll(windows.items.found.args()[0]);
    output.specialize(activation.Plain());
  }

 private:
  static constexpr int kColumns = kDepthwise ? 4 : kProductColumns;
  static constexpr int kPixels = kDepthwise ? 1 : kProductRows;

  Expr columns() const { return windows.columns; }
  Expr groups() const { return windows.groups; }

  Halide::Stage InRegisters(Halide::Stage stage) const {
    return stage.unroll(column_).unroll(pixel_);
  }

  void SumDense() {
    const Expr channels = windows.channels / groups();
    const Expr width = (columns() + kColumns - 1) / kColumns * kColumns;
    const Expr matrix = group_ * (1 + windows.kernel_y * windows.kernel_x * channels) * width;
    const RDom k(0, channels, 0, windows.kernel_x, 0, windows.kernel_y, "k");
    const Expr row = 1 + (k.z * windows.kernel_x + k.y) * channels + k.x;
    const auto tap = windows.At(pixel_, k.y, k.z);

    sum_(column_, group_, pixel_) = Load(weights, matrix + column_);
    sum_(column_, group_, pixel_) =
        MultiplyAdd(windows.Read(tap.inside, tap.start + group_ * channels + k.x, 0.0F),
                    Load(weights, matrix + row * width + column_), sum_(column_, group_, pixel_));
    InRegisters(sum_.update().reorder(column_, pixel_, k.x, k.y, k.z));
  }

  // With the usual window, the loop over the taps is unrolled.
  void SumDepthwise() {
    const Expr column = min(column_, columns() - 1);
    const Expr channel = Quotient(column, columns() / windows.channels);
    const RDom k(0, windows.kernel_x, 0, windows.kernel_y, "k");
    const auto tap = windows.At(pixel_, k.x, k.y);

    sum_(column_, group_, pixel_) = Load(weights, column);
    sum_(column_, group_, pixel_) =
        MultiplyAdd(windows.Read(tap.inside, tap.start + channel, 0.0F),
                    Load(weights, (1 + k.y * windows.kernel_x + k.x) * columns() + column),
                    sum_(column_, group_, pixel_));
    InRegisters(sum_.update().reorder(column_, pixel_, k.x, k.y))
        .specialize(windows.kernel_x == 3 && windows.kernel_y == 3)
        .unroll(k.x)
        .unroll(k.y);
  }

  Var column_{"column"}, group_{"group"}, pixel_{"pixel"};
  Func sum_{"sum"};
  Tiles tiles_;
};

using DenseFloats = Convolution<float, false>;
using DenseHalves = Convolution<uint16_t, false>;
using DepthwiseFloats = Convolution<float, true>;
using DepthwiseHalves = Convolution<uint16_t, true>;

}  // namespace
}  // namespace ragtime::opencl

HALIDE_REGISTER_GENERATOR(ragtime::opencl::DenseFloats, dense_floats)
HALIDE_REGISTER_GENERATOR(ragtime::opencl::DenseHalves, dense_halves)
HALIDE_REGISTER_GENERATOR(ragtime::opencl::DepthwiseFloats, depthwise_floats)
HALIDE_REGISTER_GENERATOR(ragtime::opencl::DepthwiseHalves, depthwise_halves)
