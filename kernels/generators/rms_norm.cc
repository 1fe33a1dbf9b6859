// Divides each row by its root mean square, and scales it.

#include "Halide.h"
#include "kernels/generators/row_reduction.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

class RmsNorm : public Halide::Generator<RmsNorm> {
 public:
  Input<Buffer<float>> input{"input", 2};  // (column, row)
  Input<Buffer<float>> scale{"scale", 1};
  Input<float> epsilon{"epsilon"};
  Output<Buffer<float>> output{"output", 2};  // (column, row)

  void generate() {
    const int lanes = natural_vector_size<float>();
    const Expr length = input.dim(0).extent();
    Var column("column"), row("row");

    Func result("result"), gain("gain");
    const RowReduction rows(result, row, length, lanes);
    const Expr squares = rows.Sum([&](const Expr& x) { return input(x, row) * input(x, row); });
    gain(row) = strict_float(1.0F / sqrt(squares / length + epsilon));
    result(column, row) = input(column, row) * gain(row) * scale(column);
    output = result;

    StartAtZero(input, scale, output);
    gain.compute_at(result, row);
    result.vectorize(column, lanes, TailStrategy::GuardWithIf);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::RmsNorm, rms_norm)
