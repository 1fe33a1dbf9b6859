// The kernels that take maxima, each with an exact rule for NaN.

#include "Halide.h"
#include "kernels/generators/row_reduction.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

// Gives the first of the largest values in each window, or NaN if the window holds one.
class MaxPool : public Halide::Generator<MaxPool> {
 public:
  Input<Buffer<float>> input{"input", 4};     // (channel, column of the window, its line, x)
  Output<Buffer<float>> output{"output", 2};  // (channel, x), at least a column step wide

  void generate() {
    Var c("c"), x("x"), channels("channels");
    RDom tap(0, input.dim(1).extent(), 0, input.dim(2).extent(), "tap");
    const Expr value = input(c, tap.x, tap.y, x);
    Func best("best");
    best(c, x) = Float(32).min();
    best(c, x) = strict_float(select(is_nan(value), value, value > best(c, x), value, best(c, x)));
    output(c, x) = best(c, x);

    StartAtZero(input, output);
    const int step = TilingFor(get_target()).column_step();
    const auto by = [&](Halide::Stage stage, int width) {
      stage.split(c, channels, c, width, TailStrategy::ShiftInwards).vectorize(c, step).unroll(c);
    };
    by(output.specialize(output.dim(0).extent() >= 2 * step), 2 * step);
    by(static_cast<Func>(output), step);
    best.compute_at(output, channels).vectorize(c, step).unroll(c);
    best.update().reorder(c, tap.x, tap.y).vectorize(c, step).unroll(c);
  }
};

// Gives max(0, max(input)) and then max(0, -min(input)). It ignores NaNs.
class Reach : public Halide::Generator<Reach> {
 public:
  Input<Buffer<float>> input{"input", 1};
  Output<Buffer<float>> output{"output", 1};

  void generate() {
    Var side("side");
    Func reach("reach");
    const Expr sign = Halide::cast<float>(1 - 2 * side);
    reach(side) =
        RowReduction(reach, side, input.dim(0).extent(), natural_vector_size<float>())
            .Reduce(
                0.0F, [&](const Expr& i) { return input(i) * sign; },
                [](const Expr& a, const Expr& b) { return strict_float(select(b > a, b, a)); });
    output = reach;
    StartAtZero(input, output);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::MaxPool, max_pool)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::Reach, reach)
