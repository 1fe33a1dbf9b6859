// Applies a UnaryFunction to rows that are a whole number of column steps wide. With no tail, every
// element goes through the same instructions. It may work in place.

#include "Halide.h"
#include "kernels/function.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

// Exp returns 0 in place of a denormal number, which suits the functions that are built on it. The
// operator itself underflows gradually. Adding 32 is exact in that range.
Expr GradualExp(const Expr& x) {
  const Expr is_tiny = x < -80.0F;
  const Expr shifted = Exp(select(is_tiny, x + 32.0F, x));
  return select(is_tiny, strict_float(shifted * static_cast<float>(std::exp(-32.0))), shifted);
}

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
    const Expr x = input(column, row);
    output(column, row) = select(function == static_cast<int>(UnaryFunction::kExp), GradualExp(x),
                                 Activated(function, x, alpha, beta, slopes(column)));

    StartAtZero(slopes, input, output);
    output.vectorize(column, TilingFor(get_target()).column_step(), TailStrategy::RoundUp);
    for (int name = 1; name < kUnaryFunctions; ++name) output.specialize(function == name);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Unary, unary)
