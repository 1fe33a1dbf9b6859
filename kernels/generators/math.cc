// Applies a MathFunction to a whole number of column steps. With no tail, every element goes
// through the same instructions.

#include "Halide.h"
#include "kernels/generators/elementary.h"
#include "kernels/generators/schedule.h"
#include "kernels/math_function.h"

namespace ragtime::kernels {
namespace {

using namespace elementary;  // NOLINT(google-build-namespaces)

Expr Apply(MathFunction function, const Expr& x, const Expr& alpha, const Expr& beta) {
  using enum MathFunction;
  switch (function) {
    case kAcos:
      return Acos(x);
    case kAcosh:
      return Acosh(x);
    case kAsin:
      return Asin(x);
    case kAsinh:
      return Asinh(x);
    case kAtan:
      return Atan(x);
    case kAtanh:
      return Atanh(x);
    case kCeil:
      return Ceil(x);
    case kCelu:
      return select(x > 0.0F, x, alpha * Exponential(x / alpha).MinusOne());
    case kCos:
      return Cos(x);
    case kCosh:
      return Cosh(x);
    case kElu:
      return select(x < 0.0F, alpha * Exponential(x).MinusOne(), x);
    case kFloor:
      return Floor(x);
    case kLog:
      return Log(x);
    case kMish:
      return Mish(x);
    case kReciprocal:
      return 1.0F / x;
    case kRound:
      return Round(x);
    case kSelu:
      return beta * select(x > 0.0F, x, alpha * Exponential(x).MinusOne());
    case kShrink:
      return select(x<Negated(alpha), x + beta, x> alpha, x - beta, 0.0F);
    case kSin:
      return Sin(x);
    case kSinh:
      return Sinh(x);
    case kSoftplus:
      return Softplus(x);
    case kSoftsign:
      return x / (1.0F + Size(x));
    case kSqrt:
      return sqrt(x);
    case kTan:
      return Tan(x);
    case kThresholdedRelu:
      break;
  }
  return select(x > alpha, x, 0.0F);
}

class Math : public Halide::Generator<Math> {
 public:
  Input<int32_t> function{"function"};
  Input<float> alpha{"alpha"};
  Input<float> beta{"beta"};
  Input<Buffer<float>> input{"input", 1};
  Output<Buffer<float>> output{"output", 1};

  void generate() {
    Var i("i");
    Expr chosen = 0.0F;
    for (int number = 0; number < kMathFunctions; ++number) {
      const auto name = static_cast<MathFunction>(number);
      // ONNX defines these two by comparisons, which a NaN fails.
      const bool drops_nan =
          name == MathFunction::kShrink || name == MathFunction::kThresholdedRelu;
      // With a Func for each, the compiler does not have to simplify them all in every branch.
      Func result;
      result(i) =
          BitsIf(IsNan(input(i)), drops_nan ? 0 : kNanBits, Apply(name, input(i), alpha, beta));
      chosen = select(function == number, result(i), chosen);
    }
    output(i) = chosen;

    StartAtZero(input, output);
    output.vectorize(i, TilingFor(get_target()).column_step(), TailStrategy::RoundUp);
    for (int number = 0; number < kMathFunctions; ++number) output.specialize(function == number);
    output.specialize_fail("there is no such function");
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Math, math)
