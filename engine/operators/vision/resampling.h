// What Pad and Resize share: both change a tensor's size one axis at a time.

#ifndef RAGTIME_ENGINE_OPERATORS_VISION_RESAMPLING_H_
#define RAGTIME_ENGINE_OPERATORS_VISION_RESAMPLING_H_

#include "engine/framework/define.h"

namespace ragtime::ops {

// Returns the axes that a list names, or all axes if there is no list. Returns nullopt if they are
// not known yet.
absl::StatusOr<std::optional<Shape>> NamedAxes(const IntList& list, ValueInfos in);

// Turns input 0 into the output, with one call of `change` for each of `axes`. `change` fills `to`,
// whose shape differs from that of `from` only along that axis. Axes that shrink go first.
absl::Status ChangeAxes(OpContext& context, Shape axes,
                        absl::FunctionRef<void(int axis, const Tensor& from, Tensor& to)> change);

// Fills each index of `to` along `axis` from the index that `source` gives, or with `filler` where
// that is -1.
void PickAlong(int axis, const Tensor& from, Tensor& to, absl::FunctionRef<int64_t(int64_t)> source,
               const Tensor& filler);

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_VISION_RESAMPLING_H_
