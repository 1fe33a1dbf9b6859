// Multiplies tiles of rows by one panel of packed weights.

#include "Halide.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

using Halide::Expr;
using Halide::Internal::Call;

class Product : public Halide::Generator<Product> {
 public:
  Input<Buffer<float>> input{"input", 3};  // (k, row, tile), with 1 to kTileRows rows in a tile
  Input<Buffer<float>> panel{"panel", 2};  // (column, 1 + k): the bias, then the weights
  Input<bool> add_residual{"add_residual"};
  Input<Buffer<float>> residual{"residual", 3};
  // While it works, the kernel prefetches from `ahead` on: `pace` floats for each line it reads.
  Input<const void*> ahead{"ahead"};
  Input<int32_t> pace{"pace"};
  Output<Buffer<float>> output{"output", 3};  // (column, row, tile)

  void generate() {
    const int width = TilingFor(get_target()).panel;
    const int lanes = natural_vector_size<float>();
    const Expr depth = input.dim(0).extent();
    Var column("column"), row("row"), tile("tile"), step("step");
    RDom k(0, depth, "k");

    // One accumulator for each output, filled in order of k whatever the tile's height: this is
    // why a row has the same bits wherever it lies.
    Func sum("sum"), prefetched("prefetched");
    prefetched(step, tile) = Prefetch(tile * depth + step, width);
    sum(column, row, tile) = panel(column, 0);
    sum(column, row, tile) +=
        After(prefetched(k, tile), input(k, row, tile)) * panel(column, k + 1);
    output(column, row, tile) =
        select(add_residual, strict_float(sum(column, row, tile) + residual(column, row, tile)),
               sum(column, row, tile));

    StartAtZero(input, panel, residual, output);
    ArePanels(width, panel);
    output.dim(0).set_extent(width);

    // Each height gets straight-line code of its own, with the whole tile in registers.
    Var block("block");
    output.vectorize(column, lanes).unroll(column);
    for (int height = kTileRows; height > 1; --height) {
      output.specialize(output.dim(1).extent() == height)
          .split(row, block, row, height, TailStrategy::RoundUp)
          .unroll(row)
          .specialize(add_residual);
    }
    output.split(row, block, row, 1).specialize(add_residual);
    sum.compute_at(output, block).vectorize(column, lanes).unroll(column).unroll(row);
    sum.update().reorder(column, row, k).vectorize(column, lanes).unroll(column).unroll(row);
    prefetched.compute_at(sum, k);
  }

 private:
  // Func::prefetch can only run ahead at the speed of the loop, which asks for the whole next
  // panel during the first tile and stalls on memory. The intrinsic spreads it over all tiles.
  Expr Prefetch(const Expr& steps_done, int width) {
    const int lines = static_cast<int>(CeilDiv(width, kCacheLineFloats));
    Expr all = 0;
    for (int line = 0; line < lines; ++line) {
      const Expr offset = (steps_done * lines + line) * pace;
      all = all | Call::make(Int(32), Call::prefetch, {ahead, offset, 1, 0}, Call::Intrinsic);
    }
    return all;
  }

  static Expr After(const Expr& effect, const Expr& value) {
    return Call::make(value.type(), Call::return_second, {effect, value}, Call::PureIntrinsic);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Product, product)
