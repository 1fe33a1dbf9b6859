// What the operators that multiply matrices share.

#ifndef ENGINE_OPERATORS_PRODUCTS_H_
#define ENGINE_OPERATORS_PRODUCTS_H_

#include "absl/status/statusor.h"
#include "engine/graph/dim.h"
#include "engine/operators/parallel.h"
#include "kernels/product.h"

namespace ragtime::ops {

// The shape of numpy.matmul(a, b).
absl::StatusOr<Dims> ProductShape(DimSpan a, DimSpan b);

void RunInParallel(const kernels::Product& product, Parallel& parallel);

// output = a * b + bias, in plain C++. The output is dense, and `bias` may be null.
void MultiplyInParallel(kernels::Matrix<const double> a, kernels::Matrix<const double> b,
                        const double* bias, double* output, Parallel& parallel);

}  // namespace ragtime::ops

#endif  // ENGINE_OPERATORS_PRODUCTS_H_
