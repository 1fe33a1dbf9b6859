// What the generators of recurrent cells share.

#ifndef RAGTIME_KERNELS_GENERATORS_GATES_H_
#define RAGTIME_KERNELS_GENERATORS_GATES_H_

#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {

// A sigmoid whose error is small beside 1, which is all that a gate needs. Its chain of dependent
// instructions is half as long as by way of Exp.
inline Expr Gate(const Expr& x) { return 0.5F + 0.5F * Tanh(0.5F * x); }

// The input of a gate's activation. Most cells are `plain`, and are spared the clamp.
inline Expr Clipped(const Expr& plain, const Expr& x, const Expr& clip) {
  return select(plain, x, KeepNan(x, clamp(x, -clip, clip)));
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_GENERATORS_GATES_H_
