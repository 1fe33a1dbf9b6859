// The generated functions of one instruction set. Each is described in its generator's file.
// They are built without checks and never allocate, so they cannot fail.

#ifndef RAGTIME_KERNELS_TABLE_H_
#define RAGTIME_KERNELS_TABLE_H_

#include <cstdint>

#include "kernels/isa.h"

struct halide_buffer_t;

namespace ragtime::kernels {

struct Table {
  using Buffer = halide_buffer_t*;
  using DepthwiseKernel = int (*)(Buffer input, Buffer weights, Buffer bias, int32_t stride,
                                  int32_t dilation, bool add_residual, Buffer residual, float low,
                                  float high, const void* ahead, Buffer output);
  using GemmKernel = int (*)(Buffer input, Buffer panel, Buffer start, bool add_residual,
                             Buffer residual, float low, float high, const void* ahead,
                             int32_t pace, const void* residual_start, const void* output_start,
                             Buffer output);

  int (*attention_product)(Buffer matrix, Buffer panel, Buffer factors, Buffer addends,
                           Buffer output);
  int (*attention_softmax)(Buffer scores, Buffer weights, Buffer shares);
  int (*binary)(int32_t function, Buffer a, Buffer b, Buffer output);
  // The first takes any window. The others are tuned for the width and the stride in their names.
  DepthwiseKernel depthwise, depthwise_3_1, depthwise_3_2, depthwise_5_1, depthwise_5_2;
  int (*dequantize)(Buffer input, uint8_t flip, int32_t zero, float scale, Buffer output);
  int (*gates)(int32_t function, Buffer from_input, Buffer from_state, Buffer candidate,
               Buffer hidden, bool plain, float clip, Buffer output);
  int (*layer_norm)(Buffer input, Buffer scale, Buffer bias, float epsilon, Buffer output);
  int (*lstm_gates)(Buffer from_input, Buffer from_state, Buffer previous, bool plain,
                    Buffer peepholes, float clip, bool coupled, Buffer cell, Buffer hidden);
  int (*math)(int32_t function, float alpha, float beta, Buffer input, Buffer output);
  int (*power)(Buffer bases, Buffer exponents, Buffer output);
  int (*max_pool)(Buffer input, Buffer output);
  GemmKernel gemms[4];  // gemms[i] computes i + 1 steps of a panel.
  int (*quantize)(Buffer input, float scale, float low, float high, int32_t zero, Buffer output);
  int (*reach)(Buffer input, Buffer output);
  int (*rms_norm)(Buffer input, Buffer scale, float epsilon, Buffer output);
  int (*row_ranges)(Buffer input, Buffer output);
  int (*rows_to_bytes)(Buffer input, Buffer gains, Buffer zeros, uint8_t flip, Buffer output);
  int (*signs)(Buffer nonzero, Buffer input, Buffer panel, Buffer sums);
  int (*softmax)(Buffer input, Buffer weights, Buffer output);
  int (*sums_to_bytes)(Buffer sums, Buffer offsets, Buffer scales, Buffer biases, float low,
                       float high, int32_t zero, Buffer output);
  int (*sums_to_floats)(Buffer sums, int32_t kind, Buffer offsets, Buffer scales, Buffer biases,
                        float low, float high, float row_scale, bool add_residual, Buffer residual,
                        Buffer output);
  int (*gemv)(Buffer input, Buffer panels, Buffer output);
  int (*to_bfloats)(Buffer input, Buffer output);
  int (*unary)(int32_t function, float alpha, float beta, Buffer slopes, Buffer input,
               Buffer output);
  int (*winograd_back)(Buffer points, Buffer bias, bool add_residual, Buffer residual, float low,
                       float high, Buffer output);
  int (*winograd_forward)(Buffer patch, Buffer points);
  int (*winograd_1d_back)(Buffer points, Buffer bias, bool add_residual, Buffer residual, float low,
                          float high, Buffer output);
  int (*winograd_1d_forward)(Buffer pixels, Buffer points);
};

// clang-format off
namespace baseline { extern const Table kTable; }
namespace avx2 { extern const Table kTable; }
namespace avx512 { extern const Table kTable; }
namespace neon { extern const Table kTable; }
// clang-format on

// `isa` must be among HostIsas().
const Table& TableFor(Isa isa);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_TABLE_H_
