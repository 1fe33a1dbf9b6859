// Brings weights of ONNX's small integer types into the form that StoredBlocks describes, in which
// they take no more bits than in their file.

#ifndef RAGTIME_ENGINE_FRAMEWORK_BLOCK_PACKING_H_
#define RAGTIME_ENGINE_FRAMEWORK_BLOCK_PACKING_H_

#include "engine/framework/deferred.h"

namespace ragtime {

// The types that can be packed.
inline constexpr TypeSet kBlockTypes = kSmallIntegers | kInt8Types;

// Each takes a matrix with a row for each output, which may be deferred. The result's values are
// unsigned, so a signed type's zero becomes the default zero point.
absl::StatusOr<Tensor> PackRows(const Tensor& matrix, int64_t padded_width,
                                const WeightBudget& budget);
// `given` may be absent, and then stands for zeros of `dtype`. The result is absent if the default
// will do.
absl::StatusOr<Tensor> PackZeroPoints(const Tensor& given, DType dtype, int64_t rows,
                                      int64_t blocks, const WeightBudget& budget);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_BLOCK_PACKING_H_
