// Multiplies tiles of rows by one panel of packed weights.

#include "Halide.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

class Gemm : public Halide::Generator<Gemm> {
 public:
  // The kernel computes at most this many of the panel's columns.
  GeneratorParam<int> columns{"columns", kMaxPanel};

  Input<Buffer<float>> input{"input", 3};  // (k, row, tile), with 1 to kTileRows rows in a tile
  Input<Buffer<float>> panel{"panel", 2};  // (column, k)
  Input<Buffer<float>> start{"start", 3};  // The sums so far, or else the bias in every row.
  Input<bool> add_residual{"add_residual"};
  Input<Buffer<float>> residual{"residual", 3};
  Input<float> low{"low"};  // The results are clipped to these bounds.
  Input<float> high{"high"};
  // While it works, the kernel prefetches from `ahead` on, at intervals of `pace` floats.
  Input<const void*> ahead{"ahead"};
  Input<int32_t> pace{"pace"};
  // Halide cannot take the address of a buffer, so these repeat two of them.
  Input<const void*> residual_start{"residual_start"};
  Input<const void*> output_start{"output_start"};
  Output<Buffer<float>> output{"output", 3};  // (column, row, tile)

  void generate() {
    const Tiling tiling = TilingFor(get_target());
    const int lanes = natural_vector_size<float>();
    const Expr depth = input.dim(0).extent();
    const Expr rounds = depth / tiling.round;
    Var column("column"), row("row"), tile("tile"), round("round");
    RDom body(0, tiling.round, 0, rounds, "body");
    RDom tail(rounds * tiling.round, depth % tiling.round, "tail");
    const Expr k = body.y * tiling.round + body.x;

    // One accumulator for each output, filled in order of k whatever the tile's height: this is
    // why a row has the same bits wherever it lies.
    Func sum("sum"), prefetched("prefetched");
    prefetched(round, tile) = PrefetchShare(tile * rounds + round, tiling.prefetches());
    Func ends("ends");
    const Expr own = PrefetchRow(output_start, row, tile);
    ends(row, tile) = select(add_residual, own | PrefetchRow(residual_start, row, tile), own);
    sum(column, row, tile) = After(ends(row, tile), start(column, row, tile));
    sum(column, row, tile) +=
        After(prefetched(body.y, tile), input(k, row, tile)) * panel(column, k);
    sum(column, row, tile) += input(tail, row, tile) * panel(column, tail);
    const Expr total = sum(column, row, tile);
    output(column, row, tile) =
        select(add_residual, BoundedSum(total, residual(column, row, tile), low, high),
               Bounded(total, low, high));

    StartAtZero(input, panel, start, residual, output);
    ArePanels(tiling.panel, panel);
    output.dim(0).set_extent(std::min<int>(columns, tiling.panel));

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
    const auto in_registers = [&](auto&& stage) {
      stage.vectorize(column, lanes).unroll(column).unroll(row);
    };
    in_registers(sum.compute_at(output, block));
    in_registers(sum.update(0).reorder(column, row, body.x, body.y).unroll(body.x));
    in_registers(sum.update(1).reorder(column, row, tail));
    prefetched.compute_at(sum, body.y);
    ends.compute_at(output, block).unroll(row);
  }

 private:
  // A tile's rows of the output and of the residual lie far apart, so the processor does not fetch
  // them ahead. A row's first cache line is often shared with the panel before, so this asks for
  // its last.
  Expr PrefetchRow(const Expr& first, const Expr& row, const Expr& tile) {
    const int last = std::min<int>(columns, TilingFor(get_target()).panel) - 1;
    return Prefetch(first, last + row * residual.dim(1).stride() + tile * residual.dim(2).stride());
  }

  // Prefetching the next panel is spread over all the tiles, since asking for all of it during the
  // first tile would stall.
  Expr PrefetchShare(const Expr& rounds_done, int count) {
    Expr all = 0;
    for (int i = 0; i < count; ++i) all = all | Prefetch(ahead, (rounds_done * count + i) * pace);
    return all;
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Gemm, gemm)
HALIDE_REGISTER_GENERATOR_ALIAS(gemm_8, gemm, {{"columns", "8"}})
HALIDE_REGISTER_GENERATOR_ALIAS(gemm_16, gemm, {{"columns", "16"}})
HALIDE_REGISTER_GENERATOR_ALIAS(gemm_32, gemm, {{"columns", "32"}})
HALIDE_REGISTER_GENERATOR_ALIAS(gemm_48, gemm, {{"columns", "48"}})
