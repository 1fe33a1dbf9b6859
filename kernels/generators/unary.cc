// Applies a UnaryFunction to rows that are a whole number of column steps wide. With no tail, every
// element goes through the same instructions. It may work in place.

#include "Halide.h"
#include "kernels/function.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

class Unary : public Halide::Generator<Unary> {
 public:
  Input<int32_t> function{"function"};
  Input<float> alpha{"alpha"};
  Input<float> beta{"beta"};
  Input<Buffer<float>> slopes{"slopes", 1};
  Input<Buffer<float>> input{"input", 2};     // (column, row)
  Output<Buffer<float>> output{"output", 2};  // (column, row)

  void generate() {
    Var column("column"), row("row");
    output(column, row) = Activated(function, input(column, row), alpha, beta, slopes(column));

    StartAtZero(slopes, input, output);
    output.vectorize(column, TilingFor(get_target()).column_step(), TailStrategy::RoundUp);
    for (int name = 1; name < kUnaryFunctions; ++name) output.specialize(function == name);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Unary, unary)
