#ifndef RAGTIME_ENGINE_OPERATORS_RANDOM_RANDOM_H_
#define RAGTIME_ENGINE_OPERATORS_RANDOM_RANDOM_H_

#include "engine/framework/operator.h"

namespace ragtime {

// An operator that draws random numbers. With a seed, the numbers depend only on that seed and on
// how many iterations the loops around the node have taken for the item, so each iteration gets new
// ones.
class Random : public Operator {
 public:
  virtual absl::Status Draw(OpContext& context, int64_t iterations) const = 0;

  absl::Status Compute(OpContext& context) const final { return Draw(context, 0); }
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_OPERATORS_RANDOM_RANDOM_H_
