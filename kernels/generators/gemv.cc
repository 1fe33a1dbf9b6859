// Multiplies up to kThinRows rows by pairs of panels of packed weights. With one panel, so few rows
// would have too few sums to hide the latency of adding to them. The bits are those of `gemm`.

#include "Halide.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

class Gemv : public Halide::Generator<Gemv> {
 public:
  Input<Buffer<float>> input{"input", 2};     // (k, row)
  Input<Buffer<float>> panels{"panels", 4};   // (column, 1 + k, half, pair)
  Output<Buffer<float>> output{"output", 4};  // (column, half, pair, row)

  void generate() {
    const int width = TilingFor(get_target()).panel;
    const int lanes = natural_vector_size<float>();
    Var column("column"), half("half"), pair("pair"), row("row"), block("block");
    RDom k(0, input.dim(0).extent(), "k");

    Func sum("sum");
    sum(column, half, pair, row) = panels(column, 0, half, pair);
    sum(column, half, pair, row) += input(k, row) * panels(column, k + 1, half, pair);
    output(column, half, pair, row) = sum(column, half, pair, row);

    StartAtZero(input, panels, output);
    ArePanels(width, panels, output);
    output.dim(1).set_extent(2);

    const auto in_registers = [&](auto&& stage) {
      stage.vectorize(column, lanes).unroll(column).unroll(half).unroll(row);
    };
    const auto by_pairs = [&](auto&& stage, int height) {
      in_registers(stage.split(row, block, row, height, TailStrategy::RoundUp)
                       .reorder(column, half, row, pair, block));
    };
    for (int height = kThinRows; height > 1; --height) {
      by_pairs(output.specialize(output.dim(3).extent() == height), height);
    }
    by_pairs(output, 1);
    in_registers(sum.compute_at(output, pair));
    in_registers(sum.update().reorder(row, column, half, k));
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Gemv, gemv)
