// Layer normalisation of each row.

#include "Halide.h"
#include "kernels/generators/row_reduction.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

class LayerNorm : public Halide::Generator<LayerNorm> {
 public:
  Input<Buffer<float>> input{"input", 2};  // (column, row)
  Input<Buffer<float>> scale{"scale", 1};
  Input<Buffer<float>> bias{"bias", 1};
  Input<float> epsilon{"epsilon"};
  Output<Buffer<float>> output{"output", 2};  // (column, row)

  void generate() {
    const int lanes = natural_vector_size<float>();
    const Expr length = input.dim(0).extent();
    Var column("column"), row("row");
    Func result("result"), mean("mean"), gain("gain");
    const RowReduction rows(result, row, length, lanes);

    // Two passes: E[x^2] - E[x]^2 cancels badly when the mean is large, and the row is in L1.
    mean(row) = rows.Sum([&](const Expr& x) { return input(x, row); }) / length;
    const auto centred = [&](const Expr& x) { return strict_float(input(x, row) - mean(row)); };
    const Expr variance = rows.Sum([&](const Expr& x) { return centred(x) * centred(x); }) / length;
    gain(row) = strict_float(1.0F / sqrt(variance + epsilon));
    result(column, row) = centred(column) * gain(row) * scale(column) + bias(column);
    output = result;

    StartAtZero(input, scale, bias, output);
    mean.compute_at(result, row);
    gain.compute_at(result, row);
    result.vectorize(column, lanes, TailStrategy::GuardWithIf);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::LayerNorm, layer_norm)
