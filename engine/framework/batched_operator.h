// The kinds of operator that see more than one item.

#ifndef RAGTIME_ENGINE_FRAMEWORK_BATCHED_OPERATOR_H_
#define RAGTIME_ENGINE_FRAMEWORK_BATCHED_OPERATOR_H_

#include <vector>

#include "engine/framework/operator.h"

namespace ragtime {

// A minibatch needs the first to hide the reading of FP32 weights from memory. The second also
// hides the cost of each step, and what faster kernels read.
inline constexpr int64_t kLeastRows = 128;
inline constexpr int64_t kUsualRows = 384;

// Computes all the items of a minibatch in one call, to share more than whole rows.
class BatchedOperator : public Operator {
 public:
  // Whether items can share a call, given what is known at load: whether the weights are constants.
  virtual bool CanBatch(ValueInfos in) const = 0;

  // Fills each item's outputs, with the bits that it would get alone. Scratch space comes from
  // `workspace`. If it fails, each item is tried by itself.
  virtual absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const = 0;

  absl::Status Compute(OpContext& context) const final {
    return ComputeBatch({&context, 1}, context);
  }

  // How many rows a minibatch needs to keep this operator's kernel busy, if more than the least.
  virtual int64_t RowsToFill(ValueInfos /*in*/) const { return 0; }
};

// Runs on a device, or copies to or from one. It gets all the items whose outputs have elements,
// and those outputs fill one buffer from its start. So if it fails, all its items do.
class OnDevice : public BatchedOperator {
 public:
  // Where its outputs go, or null for the host.
  virtual Allocator* memory() const = 0;

  bool CanBatch(ValueInfos /*in*/) const final { return true; }
  // A GPU has thousands of threads to keep busy.
  int64_t RowsToFill(ValueInfos /*in*/) const final { return 8 * kUsualRows; }
};

// Moves values between the layout of a model's inputs and one that is nested in it, in which each
// item, an owner, has any number of sequences. Infer runs only at load.
class RebatchOp : public Operator {
 public:
  enum class Kind {
    kOpens,   // Its output has a new layout, with a sequence for each row of input 0.
    kEnters,  // Its output has the layout of input 1.
    kLeaves,  // Its outputs have the owners' layout. Their first axis counts input 0's sequences.
  };

  virtual Kind kind() const = 0;

  // Crosses for one owner. Its part of the nested input, which `context` leaves out, comes in
  // `sequences`, and its part of the nested output goes there. Other outputs are to be allocated.
  virtual absl::Status Rebatch(OpContext& context, std::vector<Tensor>& sequences) const = 0;

  absl::Status Compute(OpContext& /*call*/) const final {
    return absl::InternalError("a crossing needs the executor");
  }

  // Which input has the nested layout, if any.
  std::optional<int> nested_input() const {
    return kind() == Kind::kOpens ? std::nullopt : std::optional(kind() == Kind::kEnters ? 1 : 0);
  }
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_BATCHED_OPERATOR_H_
