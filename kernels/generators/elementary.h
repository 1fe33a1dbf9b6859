// The elementary functions, to within a few units in the last place for every float.
//
// Each relies on the order of its steps and on IEEE's infinities, so its generator needs the target
// feature strict_float. That also rules out fused multiply-adds. Unless it says otherwise, a
// function may return anything for a NaN.

#ifndef RAGTIME_KERNELS_GENERATORS_ELEMENTARY_H_
#define RAGTIME_KERNELS_GENERATORS_ELEMENTARY_H_

#include <bit>
#include <limits>
#include <numbers>

#include "Halide.h"
#include "kernels/generators/functions.h"

namespace ragtime::kernels::elementary {

inline constexpr float kPi = std::numbers::pi_v<float>;
inline constexpr float kLn2 = std::numbers::ln2_v<float>;
inline constexpr float kLn2High = 0.693359375F;  // Its product with any exponent is exact.
inline constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
inline constexpr int32_t kSignBit = std::numeric_limits<int32_t>::min();
inline constexpr int32_t kInfinityBits = 0x7f800000;
inline constexpr int32_t kNanBits = 0x7fc00000;

inline Expr Bits(const Expr& x) { return Halide::reinterpret<int32_t>(x); }
inline Expr FromBits(const Expr& bits) { return Halide::reinterpret<float>(bits); }
inline Expr SizeBits(const Expr& x) { return Bits(x) & ~kSignBit; }
inline Expr Size(const Expr& x) { return FromBits(SizeBits(x)); }
inline Expr IsNan(const Expr& x) { return SizeBits(x) > kInfinityBits; }
inline Expr IsInfinite(const Expr& x) { return SizeBits(x) == kInfinityBits; }

// Halide's optimiser assumes that no float is infinite or NaN, so those are chosen as integers.
inline Expr BitsIf(const Expr& condition, int32_t bits, const Expr& otherwise) {
  return FromBits(select(condition, bits, Bits(otherwise)));
}

// Returns `value`, negated if the sign bit of `x` is set.
inline Expr TimesSignOf(const Expr& x, const Expr& value) {
  return FromBits(Bits(value) ^ (Bits(x) & kSignBit));
}

// Ties go to the even integer. SSE2 has no instruction for this.
inline Expr Round(const Expr& x) {
  return TimesSignOf(x, select(Size(x) < 0x1p23F, (Size(x) + 0x1p23F) - 0x1p23F, Size(x)));
}

inline Expr Floor(const Expr& x) {
  const Expr nearest = Round(x);
  return select(nearest > x, nearest - 1.0F, nearest);
}

inline Expr Negated(const Expr& x) { return FromBits(Bits(x) ^ kSignBit); }
inline Expr Ceil(const Expr& x) { return Negated(Floor(Negated(x))); }

// Returns 2^n, for |n| < 127.
inline Expr PowerOfTwo(const Expr& n) { return FromBits((Halide::cast<uint32_t>(n) + 127) << 23); }

// Returns value * 2^n, for |n| < 250. Two factors let the result overflow, or become denormal.
inline Expr Scaled(const Expr& value, const Expr& n) {
  return value * PowerOfTwo(n >> 1) * PowerOfTwo(n - (n >> 1));
}

// exp(x) as 2^n * (1 + rest), where |rest| < 0.42.
struct Exponential {
  explicit Exponential(const Expr& x) {
    constexpr float kRounder = 0x1.8p23F;  // Adding it leaves an integer in the low bits.
    const Expr bounded = clamp(x, -110.0F, 110.0F);
    const Expr rounded = bounded * std::numbers::log2e_v<float> + kRounder;
    const Expr whole = rounded - kRounder;
    const Expr r = (bounded - whole * kLn2High) - whole * kLn2Low;
    n = Bits(rounded) - std::bit_cast<int32_t>(kRounder);
    rest = r + r * r * Polynomial(r, {0.5F, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040});
  }

  Expr Value() const { return Scaled(1.0F + rest, n); }
  Expr Half() const { return Scaled(1.0F + rest, n - 1); }
  Expr MinusOne() const {
    const Expr power = PowerOfTwo(clamp(n, -30, 30));
    return select(n > 30, Value(), power * rest + (power - 1.0F));
  }

  Expr n, rest;
};

// A finite x > 0 as 2^n * m, where m lies between the square roots of 1/2 and 2.
struct Normalized {
  explicit Normalized(const Expr& x) {
    constexpr auto kLowest = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
    const Expr is_denormal = x < std::numeric_limits<float>::min();
    const Expr above = SizeBits(select(is_denormal, x * 0x1p24F, x)) - kLowest;
    n = (above >> 23) - select(is_denormal, 24, 0);
    m = FromBits((above & 0x7fffff) + kLowest);
  }

  Expr n, m;
};

// log(1 + f) is 2 atanh(s), with s = f / (2 + f). Since 2s = f - s f, its leading term is exact.
inline Expr Log(const Expr& x) {
  const auto [n, m] = Normalized(x);
  const Expr f = m - 1.0F;
  const Expr s = f / (m + 1.0F);
  const Expr higher = s * s * Polynomial(s * s, {2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9});
  const Expr whole = Halide::cast<float>(n);
  const Expr finite = whole * kLn2High + (f + (whole * kLn2Low - s * (f - higher)));
  return BitsIf(SizeBits(x) == 0, kSignBit | kInfinityBits,
                BitsIf(Bits(x) < 0 || IsNan(x), kNanBits, select(IsInfinite(x), x, finite)));
}

// The second term restores what the rounding of 1 + x lost.
inline Expr Log1p(const Expr& x) {
  const Expr sum = 1.0F + x;
  return Log(sum) + select(IsInfinite(sum), 0.0F, (x - (sum - 1.0F)) / sum);
}

inline Expr Cosh(const Expr& x) {
  const Expr half = Exponential(Size(x)).Half();
  return half + 0.25F / half;
}

inline Expr Sinh(const Expr& x) {
  const Exponential e(Size(x));
  const Expr t = e.MinusOne();
  return TimesSignOf(x, select(Size(x) > 20.0F, e.Half(), 0.5F * (t + t / (t + 1.0F))));
}

// Beyond this, asinh(x) and acosh(x) round to log(2x). Their usual forms would overflow later.
inline constexpr float kFar = 0x1p26F;

inline Expr Asinh(const Expr& x) {
  const Expr a = Size(x);
  const Expr near = a + a * a / (1.0F + sqrt(1.0F + a * a));
  return TimesSignOf(x, Log1p(select(a > kFar, a, near)) + select(a > kFar, kLn2, 0.0F));
}

inline Expr Acosh(const Expr& x) {
  const Expr t = x - 1.0F;
  const Expr near = t + sqrt(t * (x + 1.0F));
  return BitsIf(x < 1.0F, kNanBits,
                Log1p(select(x > kFar, x, near)) + select(x > kFar, kLn2, 0.0F));
}

inline Expr Atanh(const Expr& x) {
  const Expr a = Size(x);
  return TimesSignOf(x, BitsIf(a > 1.0F, kNanBits, 0.5F * Log1p((a + a) / (1.0F - a))));
}

// x + x^3 P(x^2). The coefficients of its uses are minimax fits of the relative error.
inline Expr OddSeries(const Expr& x, const std::vector<float>& p) {
  return x + x * (x * x * Polynomial(x * x, p));
}

// sin(a + pi * shift), for 0 <= a <= kLargestAngle. The nearest multiple of pi is taken away in
// doubles, since a float may lie within 1e-9 of one.
inline Expr ShiftedSin(const Expr& a, double shift) {
  constexpr double kRounder = 0x1.8p52;
  constexpr double kPiHigh = 0x1.921fb54p+1;  // Its product with any such multiple is exact.
  constexpr double kPiLow = 0x1.10b4611a62633p-29;
  const Expr wide = Halide::cast<double>(a);
  const Expr turns = wide * Expr(std::numbers::inv_pi);
  const Expr whole = ((shift == 0 ? turns : turns + Expr(shift)) + Expr(kRounder)) - Expr(kRounder);
  const Expr k = shift == 0 ? whole : whole - Expr(shift);
  const Expr r = Halide::cast<float>((wide - k * Expr(kPiHigh)) - k * Expr(kPiLow));
  const Expr sine = OddSeries(
      r, {-1.66666672e-1F, 8.33333097e-3F, -1.98408656e-4F, 2.75252546e-6F, -2.38865869e-8F});
  const Expr parity = Halide::reinterpret<uint32_t>(Halide::cast<float>(whole) + 0x1p23F);
  return TimesSignOf(FromBits(parity << 31), clamp(sine, -1.0F, 1.0F));
}

inline Expr Sin(const Expr& x) { return TimesSignOf(x, ShiftedSin(Size(x), 0)); }
inline Expr Cos(const Expr& x) { return ShiftedSin(Size(x), 0.5); }
inline Expr Tan(const Expr& x) { return Sin(x) / Cos(x); }

// The angle is measured from the nearest of 0, pi / 4 and pi / 2.
inline Expr Atan(const Expr& x) {
  constexpr float kSqrt2 = std::numbers::sqrt2_v<float>;
  const Expr a = Size(x);
  const auto choose = [&](const Expr& flat, const Expr& diagonal, const Expr& steep) {
    return select(a < kSqrt2 - 1, flat, a < kSqrt2 + 1, diagonal, steep);
  };
  const Expr rest = OddSeries(
      choose(a, a - 1.0F, -1.0F) / choose(1.0F, a + 1.0F, a),
      {-3.33333164e-1F, 1.99984699e-1F, -1.42434865e-1F, 1.05934508e-1F, -6.07725643e-2F});
  return TimesSignOf(x, choose(0.0F, kPi / 4, kPi / 2) + rest);
}

// Returns asin(|x|) up to 1/2, and beyond that acos(|x|) / 2, which is asin(sqrt((1 - |x|) / 2)).
inline Expr ReducedAsin(const Expr& x) {
  const Expr a = Size(x);
  return OddSeries(
      select(a > 0.5F, sqrt(0.5F * (1.0F - a)), a),
      {1.66667521e-1F, 7.49529749e-2F, 4.54703793e-2F, 2.41795015e-2F, 4.21663336e-2F});
}

inline Expr Asin(const Expr& x) {
  const Expr angle = ReducedAsin(x);
  return TimesSignOf(x, select(Size(x) > 0.5F, kPi / 2 - 2.0F * angle, angle));
}

inline Expr Acos(const Expr& x) {
  const Expr angle = ReducedAsin(x);
  return select(x > 0.5F, 2.0F * angle, x < -0.5F, kPi - 2.0F * angle,
                kPi / 2 - TimesSignOf(x, angle));
}

inline Expr Softplus(const Expr& x) {
  return max(x, 0.0F) + Log1p(Exponential(Negated(Size(x))).Value());
}

// tanh(log(1 + e)) is t / (t + 2), with t = e (e + 2).
inline Expr Mish(const Expr& x) {
  const Expr e = Exponential(min(x, 20.0F)).Value();
  const Expr t = e * (e + 2.0F);
  return x * (t / (t + 2.0F));
}

}  // namespace ragtime::kernels::elementary

#endif  // RAGTIME_KERNELS_GENERATORS_ELEMENTARY_H_
