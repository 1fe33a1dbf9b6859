// The epilogue of products of words. No step is fused with another, so an element has the bits
// that ONNX's separate operators would give it.

#ifndef RAGTIME_KERNELS_QUANTIZED_EPILOGUE_H_
#define RAGTIME_KERNELS_QUANTIZED_EPILOGUE_H_

#include <cstdint>

#include "kernels/f32/activation.h"
#include "kernels/function.h"
#include "kernels/matrix.h"
#include "kernels/quantized/integers.h"

namespace ragtime::kernels {

// (sum + offset) * (common * scale) + bias, with an offset, a scale and a bias for each column.
struct Finish {
  // Only sum + offset, of integers.
  void ToIntegers(Matrix<const int32_t> sums, Matrix<int32_t> output) const;
  // activation(that + residual). `residual`, unless null, has the strides of `output`.
  void ToFloats(Matrix<const int32_t> sums, float common, const float* residual,
                const Activation& activation, Matrix<float> output) const;
  // Bounds it, rounds it half to even, and adds the zero point, with saturation. The sums are
  // integers, and `common` is 1.
  void ToBytes(Matrix<const int32_t> sums, std::pair<float, float> bounds, ZeroPoint code,
               Matrix<uint8_t> output) const;

  // The same two, for a tile to apply. The first leaves an activation that does more than bound.
  WordScaling ScalingTo(Matrix<float> output, const float* row_scales, const float* residual,
                        const Activation& activation) const;
  WordScaling ScalingTo(Matrix<uint8_t> output, std::pair<float, float> bounds,
                        ZeroPoint code) const;

  Isa isa;
  SumKind kind;
  const int32_t* offsets;
  const float* scales;
  const float* biases;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_EPILOGUE_H_
