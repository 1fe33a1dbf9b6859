// Applies a UnaryFunction to rows that are a whole number of column steps wide. With no tail, every
// element goes through the same instructions. It may work in place.

#include <utility>
#include <vector>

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
    using enum UnaryFunction;
    Var column("column"), row("row");
    const Expr x = input(column, row);
    const std::vector<std::pair<UnaryFunction, Expr>> cases = {
        {kSigmoid, Sigmoid(x)},
        {kTanh, Tanh(x)},
        {kGelu, Gelu(x)},
        {kGeluTanh, GeluTanh(x)},
        {kErf, Erf(x)},
        {kExp, Exp(x)},
        {kLeakyRelu, Leaky(x, alpha)},
        {kPRelu, Leaky(x, slopes(column))},
        {kHardSigmoid, HardSigmoid(x, alpha, beta)},
        {kHardSwish, x * HardSigmoid(x, 1.0F / 6, 0.5F)},
        {kSwish, x * Sigmoid(alpha * x)}};
    Expr result = Bounded(x, alpha, beta);
    for (const auto& [name, value] : cases) {
      result = select(function == static_cast<int>(name), value, result);
    }
    output(column, row) = result;

    StartAtZero(slopes, input, output);
    output.vectorize(column, TilingFor(get_target()).column_step(), TailStrategy::RoundUp);
    for (const auto& [name, value] : cases) output.specialize(function == static_cast<int>(name));
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Unary, unary)
