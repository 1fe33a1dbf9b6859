#include "kernels/words/quantize.h"

#include <algorithm>
#include <cstring>

#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {

void Quantize(Isa isa, const float* input, int64_t count, float scale, ByteCode code,
              uint8_t* output) {
  const auto least = static_cast<float>(code.middle() - 128 - code.zero);
  TableFor(isa).quantize(View(input, {{count}}), scale, least, least + 255, code.zero,
                         View(output, {{count}}));
}

void Dequantize(Isa isa, const uint8_t* input, int64_t count, float scale, ByteCode code,
                float* output) {
  const uint8_t flip = code.is_signed ? 0x80 : 0;
  TableFor(isa).dequantize(View(input, {{count}}), flip, code.zero + flip, scale,
                           View(output, {{count}}));
}

std::pair<float, float> RangeAroundZero(const float* input, int64_t count) {
  using Quad [[gnu::vector_size(16)]] = float;
  constexpr int kChains = 4;
  Quad lows[kChains] = {}, highs[kChains] = {};
  int64_t at = 0;
  for (; at + 4 * kChains <= count; at += 4 * kChains) {
#pragma GCC unroll 4
    for (int i = 0; i < kChains; ++i) {
      Quad x;
      std::memcpy(&x, input + at + 4 * i, sizeof x);
      lows[i] = x < lows[i] ? x : lows[i];
      highs[i] = x > highs[i] ? x : highs[i];
    }
  }
  float low = 0, high = 0;
  for (int i = 0; i < 4 * kChains; ++i) {
    low = std::min<float>(low, lows[i / 4][i % 4]);
    high = std::max<float>(high, highs[i / 4][i % 4]);
  }
  for (; at < count; ++at) {
    low = std::min(low, input[at]);
    high = std::max(high, input[at]);
  }
  return {low, high};
}

}  // namespace ragtime::kernels
