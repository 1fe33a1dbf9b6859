// Between floats and bytes, as ONNX's QuantizeLinear and DequantizeLinear go.

#ifndef RAGTIME_KERNELS_QUANTIZED_QUANTIZE_H_
#define RAGTIME_KERNELS_QUANTIZED_QUANTIZE_H_

#include <cstdint>
#include <utility>

#include "kernels/quantized/integers.h"

namespace ragtime::kernels {

// A NaN becomes the lowest byte.
void Quantize(Isa isa, const float* input, int64_t count, float scale, ZeroPoint code,
              uint8_t* output);

void Dequantize(Isa isa, const uint8_t* input, int64_t count, float scale, ZeroPoint code,
                float* output);

// The lowest and the highest of the numbers and 0, passing over NaNs.
std::pair<float, float> RangeAroundZero(Isa isa, const float* input, int64_t count);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_QUANTIZE_H_
