// Softmax along each row. `weights` holds the exponentials in between, and may be the same buffer
// as the output.

#include "Halide.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/row_reduction.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

class Softmax : public Halide::Generator<Softmax> {
 public:
  Input<Buffer<float>> input{"input", 2};  // (column, row)
  Output<Buffer<float>> weights{"weights", 2};
  Output<Buffer<float>> output{"output", 2};

  void generate() {
    const int lanes = natural_vector_size<float>();
    const Expr length = input.dim(0).extent();
    Var column("column"), row("row");
    Func exponential("exponential"), share("share");
    const Expr highest = RowReduction(exponential, row, length, lanes).Max([&](const Expr& x) {
      return input(x, row);
    });
    exponential(column, row) = ExpOfNegative(strict_float(input(column, row) - highest));
    const Expr total = RowReduction(share, row, length, lanes).Sum([&](const Expr& x) {
      return exponential(x, row);
    });
    share(column, row) = strict_float(exponential(column, row) * (1.0F / total));
    weights = exponential;
    output = share;

    StartAtZero(input, weights, output);
    exponential.vectorize(column, lanes, TailStrategy::GuardWithIf);
    share.vectorize(column, lanes, TailStrategy::GuardWithIf);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Softmax, softmax)
