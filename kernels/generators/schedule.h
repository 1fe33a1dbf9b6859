// What the generators' schedules share.

#ifndef RAGTIME_KERNELS_GENERATORS_SCHEDULE_H_
#define RAGTIME_KERNELS_GENERATORS_SCHEDULE_H_

#include "Halide.h"
#include "kernels/tiling.h"

namespace ragtime::kernels {

inline Tiling TilingFor(const Halide::Target& target) {
  if (target.arch == Halide::Target::ARM) return TilingFor(Isa::kNeon);
  if (target.has_feature(Halide::Target::AVX512)) return TilingFor(Isa::kAvx512);
  return TilingFor(target.has_feature(Halide::Target::AVX2) ? Isa::kAvx2 : Isa::kBaseline);
}

// Promises that every axis of these buffers starts at 0, which spares the address arithmetic.
template <typename... Buffers>
void StartAtZero(Buffers&... buffers) {
  const auto start = [](auto& buffer) {
    for (int i = 0; i < buffer.dimensions(); ++i) buffer.dim(i).set_min(0);
  };
  (start(buffers), ...);
}

// Promises that these buffers are dense rows of `width` floats.
template <typename... Buffers>
void ArePanels(int width, Buffers&... buffers) {
  (buffers.dim(0).set_extent(width).dim(1).set_stride(width), ...);
}

// Asks for the cache line at `floats` past `base`. Unlike Func::prefetch, it may run ahead at any
// pace, and beyond a buffer.
inline Halide::Expr Prefetch(const Halide::Expr& base, const Halide::Expr& floats) {
  using Halide::Internal::Call;
  return Call::make(Halide::Int(32), Call::prefetch, {base, floats, 1, 0}, Call::Intrinsic);
}

// Returns `value`, and keeps `effect` from being optimised away.
inline Halide::Expr After(const Halide::Expr& effect, const Halide::Expr& value) {
  using Halide::Internal::Call;
  return Call::make(value.type(), Call::return_second, {effect, value}, Call::PureIntrinsic);
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_GENERATORS_SCHEDULE_H_
