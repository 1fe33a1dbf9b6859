// Conversions between FP32 and INT8 or UINT8, as in ONNX's QuantizeLinear and DequantizeLinear.

#ifndef RAGTIME_KERNELS_QUANTIZED_QUANTIZE_H_
#define RAGTIME_KERNELS_QUANTIZED_QUANTIZE_H_

#include <cstdint>
#include <utility>

#include "kernels/quantized/int8_gemm.h"

namespace ragtime::kernels {

// A NaN becomes the lowest quantised value.
void Quantize(Isa isa, const float* input, int64_t count, float scale, ZeroPoint zero_point,
              uint8_t* output);

void Dequantize(Isa isa, const uint8_t* input, int64_t count, float scale, ZeroPoint zero_point,
                float* output);

// Returns the minimum and the maximum of the input, widened to include 0. It ignores NaNs.
std::pair<float, float> RangeAroundZero(Isa isa, const float* input, int64_t count);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_QUANTIZE_H_
