// Softmax along each row.

#include "Halide.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/row_reduction.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

class Softmax : public Halide::Generator<Softmax> {
 public:
  Input<Buffer<float>> input{"input", 2};     // (column, row)
  Output<Buffer<float>> output{"output", 2};  // (column, row)

  void generate() {
    const int lanes = natural_vector_size<float>();
    Var column("column"), row("row");
    Func result("result");
    const RowReduction rows(result, row, input.dim(0).extent(), lanes);

    // The exponential is computed twice, since keeping a row of them would need an allocation.
    const Expr highest = rows.Max([&](const Expr& x) { return input(x, row); });
    const auto weight = [&](const Expr& x) { return Exp(strict_float(input(x, row) - highest)); };
    result(column, row) = weight(column) / rows.Sum(weight);
    output = result;

    StartAtZero(input, output);
    result.vectorize(column, lanes, TailStrategy::GuardWithIf);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Softmax, softmax)
