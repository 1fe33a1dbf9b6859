// What the generators of recurrent cells share.

#ifndef RAGTIME_KERNELS_GENERATORS_GATES_H_
#define RAGTIME_KERNELS_GENERATORS_GATES_H_

#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {

// A sigmoid with a small absolute error, which is all that a gate needs. Its chain of dependent
// instructions is half as long as that of a sigmoid built on Exp.
inline Expr Gate(const Expr& x) { return 0.5F + 0.5F * Tanh(0.5F * x); }

// Applies the attribute `clip` to a gate's input. Most cells are `plain`, and skip the clamp.
inline Expr Clipped(const Expr& plain, const Expr& x, const Expr& clip) {
  return select(plain, x, KeepNan(x, clamp(x, -clip, clip)));
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_GENERATORS_GATES_H_
