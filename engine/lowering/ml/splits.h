// Rewrites every kind of branch of a decision tree as splits, which are all that a ragtime.Forest
// has. A test for equality, or for membership of a set, becomes a binary search.

#ifndef RAGTIME_ENGINE_LOWERING_ML_SPLITS_H_
#define RAGTIME_ENGINE_LOWERING_ML_SPLITS_H_

#include "engine/lowering/ml/forest.h"

namespace ragtime {

// A row passes if its feature is above the threshold, which is never NaN.
struct Split {
  int64_t feature;
  double threshold;
  bool equal_passes;
  bool nan_passes;
  Trees::Child if_fails;  // A child that is no leaf is a place among the splits.
  Trees::Child if_passes;
};

// The first split of each branch has that branch's place.
std::vector<Split> SplitsOf(const std::vector<Trees::Branch>& branches);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_ML_SPLITS_H_
