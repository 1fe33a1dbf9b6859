// Follows a model's shape rules for one sequence, into its subgraphs too, without computing.

#ifndef RAGTIME_ENGINE_INSPECT_DRY_RUN_H_
#define RAGTIME_ENGINE_INSPECT_DRY_RUN_H_

#include <vector>

#include "engine/model/model.h"

namespace ragtime {

// What is found for one graph. It never fails: a node whose shape rule refuses its inputs is taken
// to give what it gives for any request.
struct DryRun {
  struct Step {
    KernelInfo kernel;
    std::vector<DryRun> subgraphs;  // In the order of SubplansOf.
  };

  // The sizes of the model's dynamic axes, other than its batch axis and an empty KV cache.
  struct Sizes {
    Dim length = Dim::Unknown(Dim::kSequence);
    Dim others = Dim::Unknown(Dim::kOtherAxis);
  };

  // If both sizes are numbers, then so is every size in the result. One that depends on the data is
  // guessed to be `length`, and so is a number of iterations. Of an If whose condition depends on
  // the data, the branch with more multiply-adds is taken, unless only the other one fits.
  static DryRun Of(const Model& model, const Sizes& sizes);

  std::vector<ValueInfo> values;  // By ValueId.
  std::vector<Step> steps;
  int64_t times = 1;  // How often a subgraph runs, each time that its If or Loop does.

  // These three include the subgraphs that run.
  double multiply_adds = 0;
  int refusals = 0;  // How many nodes refuse their inputs, also in a branch that only may run.
  bool has_guesses = false;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_DRY_RUN_H_
