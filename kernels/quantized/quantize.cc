#include "kernels/quantized/quantize.h"

#include <algorithm>

#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {

void Quantize(Isa isa, const float* input, int64_t count, float scale, ZeroPoint code,
              uint8_t* output) {
  const auto least = static_cast<float>(code.middle() - 128 - code.zero);
  TableFor(isa).quantize(View(input, {{count}}), scale, least, least + 255, code.zero,
                         View(output, {{count}}));
}

void Dequantize(Isa isa, const uint8_t* input, int64_t count, float scale, ZeroPoint code,
                float* output) {
  const uint8_t flip = code.is_signed ? 0x80 : 0;
  TableFor(isa).dequantize(View(input, {{count}}), flip, code.zero + flip, scale,
                           View(output, {{count}}));
}

std::pair<float, float> RangeAroundZero(Isa isa, const float* input, int64_t count) {
  constexpr int64_t kChunk = 6 << 10;  // It is read twice, and should stay in L1.
  float low = 0, high = 0;
  for (int64_t at = 0; at < count; at += kChunk) {
    float reach[2] = {};
    TableFor(isa).reach(View(input + at, {{std::min(kChunk, count - at)}}), View(reach, {{2}}));
    high = std::max(high, reach[0]);
    low = std::min(low, -reach[1]);
  }
  return {low, high};
}

}  // namespace ragtime::kernels
