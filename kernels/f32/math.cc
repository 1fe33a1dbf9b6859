#include "kernels/f32/math.h"

#include <algorithm>
#include <cmath>

#include "kernels/f32/elementwise.h"
#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

// A block of this size is still in the cache for a second pass.
constexpr int64_t kBlockFloats = 2 << 10;

// Calls `kernel` on whole column steps only. The last, partial one goes through padded copies.
void InWholeSteps(Isa isa, const float* a, const float* b, float* output, int64_t count,
                  const auto& kernel) {
  const int step = TilingFor(isa).column_step();
  const int64_t tail = count % step;
  const int64_t body = count - tail;
  if (body > 0) kernel(a, b, output, body);
  if (tail == 0) return;
  float last_a[kCacheLineFloats] = {}, last_b[kCacheLineFloats] = {}, results[kCacheLineFloats];
  std::copy_n(a + body, tail, last_a);
  std::copy_n(b + body, tail, last_b);
  kernel(last_a, last_b, results, step);
  std::copy_n(results, tail, output + body);
}

bool AnyOf(const float* values, int64_t count, const auto& predicate) {
  int found = 0;
#pragma omp simd reduction(| : found)
  for (int64_t i = 0; i < count; ++i) found |= predicate(values[i]) ? -1 : 0;
  return found != 0;
}

// The C library reduces an angle of any size exactly.
void RedoLargeAngles(MathFunction function, const float* angles, float* output, int64_t count) {
  const auto is_large = [](float angle) { return std::abs(angle) > kLargestAngle; };
  if (!AnyOf(angles, count, is_large)) return;
  for (int64_t i = 0; i < count; ++i) {
    if (!is_large(angles[i])) continue;
    const double angle = angles[i];
    output[i] = static_cast<float>(function == MathFunction::kSin   ? std::sin(angle)
                                   : function == MathFunction::kCos ? std::cos(angle)
                                                                    : std::tan(angle));
  }
}

}  // namespace

void Math(Isa isa, MathFunction function, float alpha, float beta, const float* input,
          float* output, int64_t count) {
  using enum MathFunction;
  const auto kernel = [&](const float* from, const float* /*same*/, float* to, int64_t size) {
    TableFor(isa).math(static_cast<int>(function), alpha, beta, View(from, {{size}}),
                       View(to, {{size}}));
  };
  for (int64_t at = 0; at < count; at += kBlockFloats) {
    const int64_t size = std::min(kBlockFloats, count - at);
    InWholeSteps(isa, input + at, input + at, output + at, size, kernel);
    if (function == kSin || function == kCos || function == kTan)
      RedoLargeAngles(function, input + at, output + at, size);
  }
}

void Power(Isa isa, const float* bases, const float* exponents, float* output, int64_t count) {
  if (!AnyOf(exponents, count, [](float exponent) { return exponent != 2; })) {
    Binary(isa, BinaryFunction::kMul, bases, 1, bases, 1, output, count);
    return;
  }
  InWholeSteps(isa, bases, exponents, output, count,
               [&](const float* x, const float* y, float* to, int64_t size) {
                 TableFor(isa).power(View(x, {{size}}), View(y, {{size}}), View(to, {{size}}));
               });
}

}  // namespace ragtime::kernels
