// The GEMM of narrow weights: output = activation(input * weights + bias + residual).
//
// With 16-bit weights it gives the bits of the FP32 GEMM. With quantised ones, the input is either
// quantised too, by the same blocks, or stays FP32 while the weights are widened.

#ifndef RAGTIME_KERNELS_PANELS_GEMM_H_
#define RAGTIME_KERNELS_PANELS_GEMM_H_

#include "kernels/f32/activation.h"
#include "kernels/panels/weights.h"

namespace ragtime::kernels {

struct PanelGemm {
  // If there is a `block_tile`, each row must be quantised before Run, and `input` is not read.
  int64_t quantized_row_bytes() const;
  void Quantize(int64_t begin, int64_t end, const float* values) const;

  // Each thread's Run needs this much scratch space.
  int64_t scratch_floats() const;

  // A task is one block of rows times one panel. Long ranges of them run best.
  int64_t tasks() const;
  void Run(int64_t begin, int64_t end, float* scratch) const;

  Isa isa;
  const BlockTile* block_tile = nullptr;
  const float* input;  // rows x depth
  int64_t rows;
  std::byte* quantized_rows = nullptr;
  PanelWeights layout;
  const std::byte* panels;
  const float* bias = nullptr;      // It has one value for each column.
  const float* residual = nullptr;  // rows x columns. It may be the output.
  Activation activation = {};
  float* output;           // rows x columns
  int64_t input_gap = 0;   // Floats to skip after each row of the input.
  int64_t output_gap = 0;  // Floats to skip after each row of the output and of the residual.
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_PANELS_GEMM_H_
