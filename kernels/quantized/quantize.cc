#include "kernels/quantized/quantize.h"

#include <algorithm>

#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {

void Quantize(Isa isa, const float* input, int64_t count, float scale, ZeroPoint zero_point,
              uint8_t* output) {
  const auto least = static_cast<float>(zero_point.middle() - 128 - zero_point.value);
  TableFor(isa).quantize(View(input, {{count}}), scale, least, least + 255, zero_point.value,
                         View(output, {{count}}));
}

void Dequantize(Isa isa, const uint8_t* input, int64_t count, float scale, ZeroPoint zero_point,
                float* output) {
  const uint8_t flip = zero_point.is_signed ? 0x80 : 0;
  TableFor(isa).dequantize(View(input, {{count}}), flip, zero_point.value + flip, scale,
                           View(output, {{count}}));
}

std::pair<float, float> RangeAroundZero(Isa isa, const float* input, int64_t count) {
  constexpr int64_t kChunk = 6 << 10;  // A chunk is read twice, so it should stay in L1.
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
