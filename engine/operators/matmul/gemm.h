// What the operators that multiply matrices share.

#ifndef RAGTIME_ENGINE_OPERATORS_MATMUL_GEMM_H_
#define RAGTIME_ENGINE_OPERATORS_MATMUL_GEMM_H_

#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/framework/op_context.h"
#include "engine/framework/weight_store.h"
#include "engine/graph/dim.h"
#include "engine/tensor/dtype.h"
#include "kernels/f32/gemm.h"
#include "kernels/panels/any_floats.h"
#include "kernels/panels/gemm.h"

namespace ragtime::ops {

// The shape of numpy.matmul(a, b).
absl::StatusOr<Dims> MatMulShape(DimSpan a, DimSpan b);

// Packs a constant matrix and its bias, which may be null, as kernels::Pack does. It offers
// the store the rows of the matrix and of its transpose.
absl::StatusOr<Tensor> PreparePanels(kernels::Isa isa, const Tensor& stored, bool transposed,
                                     const Tensor* bias, WeightStore& store);

void RunInParallel(const kernels::Gemm& gemm, Parallel& parallel);
void RunInParallel(const kernels::FloatGemm& product, Parallel& parallel);

using AnyGemm = std::variant<kernels::Gemm, kernels::PanelGemm>;
using WriteRows = absl::FunctionRef<void(int64_t first, int64_t count, float* to)>;

// Runs GEMMs of the same rows in one loop, and allocates the scratch space that they need. If any
// quantises the rows, all must, and alike. With `write_rows`, that makes the rows, and the GEMMs'
// input is ignored.
absl::Status RunInParallel(absl::Span<AnyGemm> gemms, Workspace& workspace,
                           std::optional<WriteRows> write_rows = std::nullopt);

// output = a * b + bias, in plain C++. The output is dense, and `bias` may be null. Integers wrap.
template <typename T>
void MultiplyInParallel(kernels::Matrix<const T> a, kernels::Matrix<const T> b,
                        const std::type_identity_t<T>* bias, T* output, Parallel& parallel) {
  parallel.For(a.rows, b.rows * b.columns, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      T* sums = output + i * b.columns;
      for (int64_t j = 0; j < b.columns; ++j) sums[j] = bias != nullptr ? bias[j] : 0;
      for (int64_t k = 0; k < b.rows; ++k) {
        const Wrapping<T> factor = a(i, k);
        for (int64_t j = 0; j < b.columns; ++j)
          sums[j] = static_cast<T>(sums[j] + factor * b(k, j));
      }
    }
  });
}

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_MATMUL_GEMM_H_
