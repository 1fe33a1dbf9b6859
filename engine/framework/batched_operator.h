// The kinds of operator that see more than one item.

#ifndef RAGTIME_ENGINE_FRAMEWORK_BATCHED_OPERATOR_H_
#define RAGTIME_ENGINE_FRAMEWORK_BATCHED_OPERATOR_H_

#include <vector>

#include "engine/framework/operator.h"

namespace ragtime {

// A minibatch needs kLeastRows rows to amortise reading FP32 weights from memory. kUsualRows also
// amortises the fixed cost of each step, and the weight reads of faster kernels.
inline constexpr int64_t kLeastRows = 128;
inline constexpr int64_t kUsualRows = 384;

// An operator that computes all the items of a minibatch in one call. It suits operators whose
// items can share work, but not through Operator::RowRank.
class BatchedOperator : public Operator {
 public:
  // Whether items can share a call, given what is known at load. They usually can if the weights
  // are constants.
  virtual bool CanBatch(ValueInfos in) const = 0;

  // Fills each item's outputs, with the bits that it would get alone. Scratch space comes from
  // `workspace`. If it fails, each item is tried by itself.
  virtual absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const = 0;

  absl::Status Compute(OpContext& context) const final {
    return ComputeBatch({&context, 1}, context);
  }

  // Returns how many rows a minibatch needs to keep this operator's kernel busy, or 0 if kLeastRows
  // is enough.
  virtual int64_t RowsToFill(ValueInfos /*in*/) const { return 0; }
};

// An operator that moves values between the minibatch layout of a model's inputs and a layout that
// is nested in it. In the nested layout, each item is the owner of any number of sequences. Infer
// runs only at load.
class RebatchOp : public Operator {
 public:
  enum class Kind {
    kOpens,   // Its output has a new layout, with a sequence for each row of input 0.
    kEnters,  // Its output has the layout of input 1.
    kLeaves,  // Its outputs have the owners' layout. Their first axis counts input 0's sequences.
  };

  virtual Kind kind() const = 0;

  // Moves one owner's values. If an input is nested, `context` leaves it out, and the owner's part
  // of it comes in `sequences`. If the output is nested, the owner's part of it goes to
  // `sequences`. Rebatch must allocate any other outputs.
  virtual absl::Status Rebatch(OpContext& context, std::vector<Tensor>& sequences) const = 0;

  absl::Status Compute(OpContext& /*context*/) const final {
    return absl::InternalError("a RebatchOp needs the executor");
  }

  // Returns the input that has the nested layout, if there is one.
  std::optional<int> nested_input() const {
    return kind() == Kind::kOpens ? std::nullopt : std::optional(kind() == Kind::kEnters ? 1 : 0);
  }
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_BATCHED_OPERATOR_H_
