// Decision trees as ONNX's three operators describe them, and their way into a ragtime.Forest.

#ifndef RAGTIME_ENGINE_LOWERING_ML_FOREST_H_
#define RAGTIME_ENGINE_LOWERING_ML_FOREST_H_

#include "engine/framework/forest.h"
#include "engine/lowering/expansion.h"

namespace ragtime {

struct Trees {
  // A place in `branches`, or else in `leaves`.
  struct Child {
    int64_t place;
    bool is_leaf;
  };

  struct Branch {
    // The numbers are ONNX's.
    enum Mode { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kNotEqual, kMember };

    Mode mode;
    int64_t feature;
    double threshold;
    bool is_true_for_nan;
    Child if_true;  // Several branches may share a child.
    Child if_false;
    std::vector<double> members;
  };

  struct Weight {
    int64_t target;
    double value;
  };

  std::vector<Child> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<Weight>> leaves;
  int64_t targets = 0;
  ops::Aggregate aggregate = ops::Aggregate::kSum;
  Tensor bases;  // It has a value for each target, or is absent.
};

// Checks the trees, and returns their scores for the rows of input 0. Those are FP64 if the input
// is, and otherwise FP32.
ValueId ScoresOfTrees(Expansion& e, const Trees& trees);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_ML_FOREST_H_
