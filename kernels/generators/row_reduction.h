// Reduces each row of a matrix to one number, in an order that depends only on the row's length.

#ifndef RAGTIME_KERNELS_GENERATORS_ROW_REDUCTION_H_
#define RAGTIME_KERNELS_GENERATORS_ROW_REDUCTION_H_

#include <functional>

#include "Halide.h"

namespace ragtime::kernels {

// Reductions over rows of `length` terms, each computed in `output`'s loop over `row`.
class RowReduction {
 public:
  using Expr = Halide::Expr;
  using Term = std::function<Expr(const Expr& column)>;

  RowReduction(Halide::Func output, Halide::Var row, Expr length, int lanes)
      : output_(std::move(output)),
        row_(std::move(row)),
        length_(std::move(length)),
        lanes_(lanes) {}

  Expr Sum(const Term& term) const {
    return Reduce(0.0F, term, [](const Expr& a, const Expr& b) { return a + b; });
  }

  Expr Max(const Term& term) const {
    return Reduce(term(0), term, [](const Expr& a, const Expr& b) { return max(a, b); });
  }

  Expr Reduce(const Expr& start, const Term& term,
              const std::function<Expr(const Expr&, const Expr&)>& combine) const {
    // Four accumulators hide the latency of the dependency chain. They are then folded into one
    // vector, and that into a scalar.
    const int width = 4 * lanes_;
    Halide::Var lane;
    Halide::RDom block(0, length_ / width);
    Halide::RDom across(0, lanes_);
    Halide::RDom rest(length_ / width * width, length_ % width);

    Halide::Func wide, narrow, result;
    wide(lane, row_) = start;
    wide(lane, row_) = combine(wide(lane, row_), term(block * width + lane));
    const auto quarter = [&](int i) -> Expr { return wide(lane + i * lanes_, row_); };
    narrow(lane, row_) = combine(combine(quarter(0), quarter(1)), combine(quarter(2), quarter(3)));
    result(row_) = start;
    result(row_) = combine(result(row_), narrow(across, row_));
    result(row_) = combine(result(row_), term(rest));

    wide.compute_at(output_, row_).vectorize(lane, width);
    wide.update().reorder(lane, block).vectorize(lane, width);
    narrow.compute_at(output_, row_).vectorize(lane, lanes_);
    result.compute_at(output_, row_).update(0).unroll(across);
    result.update(1).unscheduled();
    return result(row_);
  }

 private:
  Halide::Func output_;
  Halide::Var row_;
  Expr length_;
  int lanes_;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_GENERATORS_ROW_REDUCTION_H_
