// A batch that is nested in another: each of its items is a sequence of one of the outer items,
// its owner. A RebatchOp opens the nested batch, which then lasts to the end of the run.

#ifndef RAGTIME_ENGINE_EXECUTOR_NESTED_BATCH_H_
#define RAGTIME_ENGINE_EXECUTOR_NESTED_BATCH_H_

#include <vector>

#include "engine/executor/step_runner.h"

namespace ragtime {

class NestedBatch {
 public:
  explicit NestedBatch(BatchLayout& owners) : owners_(owners) {}

  // Runs a step whose operator is a RebatchOp.
  Outputs Rebatch(const Plan::Step& step, Operands inputs, Arena& arena, Parallel& parallel);

  // The sequences, each of which has failed or is idle if its owner has or is.
  BatchLayout& LiveLayout();

  // Gives each sequence its owner's tensor.
  Ragged Spread(const Ragged& of_owners) const;

  // The first of an owner's sequences that failed, counted among its own.
  struct Failure {
    int sequence;
    absl::Status status;
  };
  std::optional<Failure> FailureOf(int owner) const;

 private:
  // Pays for the bookkeeping, since sequences without elements would otherwise be free.
  absl::Status ChargeForSequences(int owner, const Tensor& data);

  BatchLayout& owners_;
  BatchLayout layout_{{}};
  std::vector<int> starts_ = {0};  // Owner i has the sequences from starts_[i] to starts_[i + 1].
  std::vector<Charge> charges_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_NESTED_BATCH_H_
