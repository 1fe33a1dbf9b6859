// The FP32 GEMM: output = activation(input * weights + bias + residual), with weights that are
// packed ahead of time.
//
// A row of the output has the same bits however many rows there are, wherever it lies among them,
// and however the tiles are divided among threads.

#ifndef RAGTIME_KERNELS_F32_GEMM_H_
#define RAGTIME_KERNELS_F32_GEMM_H_

#include <cstdint>

#include "kernels/f32/activation.h"
#include "kernels/isa.h"
#include "kernels/matrix.h"

namespace ragtime::kernels {

// Weights cut into panels of TilingFor(isa).panel columns, each in the order that the kernel reads
// it: a row of biases, then `depth` rows of weights. The last panel is filled up with zeros.
struct PackedWeights {
  Isa isa;
  int64_t depth;
  int64_t columns;
  const float* data;
};

// The number of floats that packed weights take.
int64_t PackedSize(Isa isa, int64_t depth, int64_t columns);

// Packs `weights`, which are depth x columns, into `storage`. `bias` may be null.
PackedWeights Pack(Isa isa, Matrix<const float> weights, const float* bias, float* storage);

// Packs a block of the weights, whose first element is at `row` and `column`, into the same
// storage. The column must be the first of a panel. `bias` has one value for each column of all the
// weights, and may be null. It is packed with the block that starts at row 0.
void PackBlock(Isa isa, int64_t depth, Matrix<const float> block, int64_t row, int64_t column,
               const float* bias, float* storage);

// These copy one row, or one column, of the weights as they were before packing.
void UnpackRow(const PackedWeights& weights, int64_t row, float* to);
void UnpackColumn(const PackedWeights& weights, int64_t column, float* to);
void UnpackBiases(const PackedWeights& weights, float* to);

// Packs `count` of the weights' rows, in the order given, and other biases into `storage`.
PackedWeights PickRows(const PackedWeights& weights, const int32_t* rows, int64_t count,
                       const float* bias, float* storage);

// Returns the number of rows in each block of a GEMM but the last. A block stays in L2 while it is
// multiplied by every panel.
int64_t BlockRows(int64_t rows, int64_t depth);

// All matrices are row-major. The output overlaps nothing.
struct Gemm {
  const float* input;  // rows x depth
  int64_t rows;
  PackedWeights weights;
  const float* residual = nullptr;  // rows x columns
  Activation activation = {};
  float* output;           // rows x columns
  int64_t input_gap = 0;   // Floats to skip after each row of the input.
  int64_t output_gap = 0;  // Floats to skip after each row of the output and of the residual.
  // Whether the next GEMM's weights follow these in memory. The last tile then prefetches them.
  bool more_weights_follow = false;

  // A tile is one block of rows times one panel. Neighbouring tiles share their rows, and each
  // prefetches for the next, so long ranges run best.
  int64_t tiles() const;
  void Run(int64_t begin, int64_t end) const;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_GEMM_H_
