// The epilogue of a quantised GEMM. No multiplication is fused with an addition, so an element has
// the bits that ONNX's separate operators would give it.

#ifndef RAGTIME_KERNELS_QUANTIZED_EPILOGUE_H_
#define RAGTIME_KERNELS_QUANTIZED_EPILOGUE_H_

#include <cstdint>

#include "kernels/f32/activation.h"
#include "kernels/function.h"
#include "kernels/matrix.h"
#include "kernels/quantized/int8_gemm.h"

namespace ragtime::kernels {

// Computes y = (sum + offset) * (row_scale * scale) + bias, with an offset, a scale and a bias for
// each column.
struct Epilogue {
  // Stores only sum + offset. The sums must be integers.
  void ToInt32(Matrix<const int32_t> sums, Matrix<int32_t> output) const;
  // Stores activation(y + residual). `residual` may be null, and otherwise has the strides of
  // `output`.
  void ToFloats(Matrix<const int32_t> sums, float row_scale, const float* residual,
                const Activation& activation, Matrix<float> output) const;
  // Requantises y: clips it to `bounds`, rounds it half to even, and adds the zero point, with
  // saturation. The sums must be integers, and row_scale is 1.
  void ToInt8(Matrix<const int32_t> sums, std::pair<float, float> bounds, ZeroPoint zero_point,
              Matrix<uint8_t> output) const;

  // These return the last two epilogues in the form that a tile applies. A tile can only clip, so
  // the caller must apply any other activation afterwards.
  TileEpilogue ForTile(Matrix<float> output, const float* row_scales, const float* residual,
                       const Activation& activation) const;
  TileEpilogue ForTile(Matrix<uint8_t> output, std::pair<float, float> bounds,
                       ZeroPoint zero_point) const;

  Isa isa;
  SumKind kind;
  const int32_t* offsets;
  const float* scales;
  const float* biases;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_EPILOGUE_H_
