// Raises floats to powers, as C's pow does, over a whole number of column steps.

#include "Halide.h"
#include "kernels/generators/elementary.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

using namespace elementary;  // NOLINT(google-build-namespaces)
using Halide::cast;

// Returns the sum of coefficient(k) * x^k, for k below `terms`.
Expr Series(const Expr& x, int terms, double (*coefficient)(int)) {
  Expr sum(coefficient(terms - 1));
  for (int k = terms - 2; k >= 0; --k) sum = sum * x + Expr(coefficient(k));
  return sum;
}

// Returns 2^(y log2(a)), for a >= 0. The exponential magnifies the logarithm's error, so both are
// in doubles. A power that a float can hold, such as 10^3, then comes out exact.
Expr PowerOfPositive(const Expr& a, const Expr& y) {
  const auto [n, m] = Normalized(a);
  const Expr s = (cast<double>(m) - 1) / (cast<double>(m) + 1);
  const Expr of_m =
      s * Series(s * s, 7, [](int k) { return 2 * std::numbers::log2e / (2 * k + 1); });
  const Expr endless(1e100);  // Its product with any y but 0 is out of range.
  const Expr logarithm =
      select(a == 0.0F, -endless, IsInfinite(a), endless, cast<double>(n) + of_m);

  const Expr rounder(0x1.8p52);
  const Expr t = clamp(cast<double>(y) * logarithm, Expr(-160.0), Expr(160.0));
  const Expr whole = (t + rounder) - rounder;
  const Expr rest = Series(
      t - whole, 10, [](int k) { return std::pow(std::numbers::ln2, k) / std::tgamma(k + 1); });
  return Scaled(cast<float>(rest), cast<int32_t>(whole));
}

class Power : public Halide::Generator<Power> {
 public:
  Input<Buffer<float>> bases{"bases", 1};
  Input<Buffer<float>> exponents{"exponents", 1};
  Output<Buffer<float>> output{"output", 1};

  void generate() {
    Var i("i");
    const Expr x = bases(i), y = exponents(i);
    const Expr is_whole = Round(y) == y;
    const Expr is_odd = is_whole && Round(0.5F * y) != 0.5F * y;
    const Expr is_one =
        SizeBits(y) == 0 || Bits(x) == Bits(1.0F) || (SizeBits(x) == Bits(1.0F) && IsInfinite(y));
    const Expr is_nan = IsNan(x) || IsNan(y) || (x < 0.0F && !IsInfinite(x) && !is_whole);
    const Expr size = PowerOfPositive(Size(x), y);
    // A square has the bits of a product, so a caller may multiply instead.
    const Expr power = select(y == 2.0F, x * x, is_odd, TimesSignOf(x, size), size);
    output(i) = select(is_one, 1.0F, BitsIf(is_nan, kNanBits, power));

    StartAtZero(bases, exponents, output);
    output.vectorize(i, TilingFor(get_target()).column_step(), TailStrategy::RoundUp);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Power, power)
