// The direct FP32 convolution, as a GEMM on patches of the input (im2col).

#ifndef RAGTIME_ENGINE_OPERATORS_CONV_DENSE_H_
#define RAGTIME_ENGINE_OPERATORS_CONV_DENSE_H_

#include "engine/operators/conv/filters.h"
#include "engine/operators/conv/pixels.h"

namespace ragtime::ops {

// Returns the number of floats that the packed weights of all groups take.
int64_t DenseSize(kernels::Isa isa, const Filters& filters);

// Packs ONNX's weights into `packed`, which starts as zeros. `bias` may be null.
void PackDense(kernels::Isa isa, const Filters& filters, const float* weights, const float* bias,
               float* packed);

// `filters.packed` starts with what PackDense wrote.
absl::Status ConvolveDense(kernels::Isa isa, const Filters& filters, const Pixels& pixels,
                           Workspace& workspace);

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_CONV_DENSE_H_
