#include <algorithm>
#include <cmath>

#include "engine/framework/define.h"

namespace ragtime::ops {

class Det : public Operator {
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Dims& shape = in[0].shape;
    if (shape.size() < 2 || DefinitelyUnequal(shape.back(), shape[shape.size() - 2]))
      return Invalid("{} is no stack of square matrices", ToString(shape));
    out[0].shape.assign(shape.begin(), shape.end() - 2);
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const int64_t n = context.input(0).shape().back();
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, context.Allocate(DType::kFloat64, {n, n}));
    Pacer pacer(context.parallel());
    Dispatch<kFloats>(context.input(0).dtype(), [&]<typename T>(T) {
      for (int64_t i = 0; i < context.output().size() && pacer.Continue(n * n); ++i) {
        std::copy_n(context.input(0).data<T>() + i * n * n, n * n, scratch.mutable_data<double>());
        context.output().mutable_data<T>()[i] =
            static_cast<T>(Eliminate(scratch.mutable_data<double>(), n, pacer));
      }
    });
    return absl::OkStatus();
  }

  // Returns the determinant, by Gaussian elimination with partial pivoting.
  static double Eliminate(double* matrix, int64_t n, Pacer& pacer) {
    double product = 1;
    for (int64_t k = 0; k < n && product != 0 && pacer.Continue((n - k) * (n - k)); ++k) {
      double *const top = matrix + k * n, *const end = matrix + n * n;
      double* best = top;
      for (double* row = top; row < end; row += n)
        best = std::abs(row[k]) > std::abs(best[k]) ? row : best;
      if (best != top) std::swap_ranges(top, top + n, best);
      product *= best != top ? -top[k] : top[k];
      for (double* row = top + n; row < end; row += n) {
        const double factor = row[k] / top[k];
        for (int64_t j = k; j < n; ++j) row[j] -= factor * top[j];
      }
    }
    return product;
  }
};

std::unique_ptr<Operator> MakeDet(NodeReader& node) { return Make<Det>(node); }

}  // namespace ragtime::ops
