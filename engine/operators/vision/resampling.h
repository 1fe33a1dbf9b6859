// What Pad and Resize share: both change a tensor's size one axis at a time.

#ifndef RAGTIME_ENGINE_OPERATORS_VISION_RESAMPLING_H_
#define RAGTIME_ENGINE_OPERATORS_VISION_RESAMPLING_H_

#include "engine/framework/define.h"

namespace ragtime::ops {

// The axes that a list names, or else all. Nothing if they are not known yet.
absl::StatusOr<std::optional<Shape>> NamedAxes(const IntList& list, ValueInfos in);

// Takes input 0 to the output, by a call of `change` for each of `axes`. That fills `to`, which
// differs from `from` only along that axis. Those that shrink go first.
absl::Status ChangeAxes(OpContext& context, Shape axes,
                        absl::FunctionRef<void(int axis, const Tensor& from, Tensor& to)> change);

// A change that copies, for each index of `to`, the one that `source` gives, or `filler` for -1.
void PickAlong(int axis, const Tensor& from, Tensor& to, absl::FunctionRef<int64_t(int64_t)> source,
               const Tensor& filler);

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_VISION_RESAMPLING_H_
