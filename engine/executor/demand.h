// What a request needs of a plan's outputs, and which steps that takes.

#ifndef RAGTIME_ENGINE_EXECUTOR_DEMAND_H_
#define RAGTIME_ENGINE_EXECUTOR_DEMAND_H_

#include <optional>
#include <vector>

#include "engine/executor/plan.h"

namespace ragtime {

// The part of a tensor that has one index along one axis, such as a sequence's first token.
struct Row {
  friend bool operator==(const Row&, const Row&) = default;

  int axis = 0;
  int64_t index = 0;  // A negative index counts from the end.
};

// How much of a value is read.
struct Need {
  enum Kind { kNothing, kOneRow, kEverything };
  // What the reader then does along the row's axis. A device can do it before it downloads.
  enum Pooling { kNoPooling, kMean, kMax };

  friend bool operator==(const Need&, const Need&) = default;

  // Widens this need to cover another reader's too.
  void Add(const Need& other);

  bool is_whole() const { return kind == kEverything && pooling == kNoPooling; }

  Kind kind = kNothing;
  Row row = {};
  Pooling pooling = kNoPooling;  // It goes only with kEverything.
};

// A need for each output of a plan or a step. An empty list stands for all of every output.
using Needs = absl::InlinedVector<Need, 2>;

// Follows the needs back from a plan's outputs, as far as that takes no shapes.
class Demand {
 public:
  // The plan must outlive the demand.
  Demand(const Plan& plan, Needs needs);

  const Needs& needs() const { return needs_; }
  Need OfOutput(size_t output) const;

  // Whether the plan's step of this index must run.
  bool Takes(size_t step) const { return takes_[step]; }

  // The first matrix multiplication or attention of which one row may be enough. Only from there on
  // does a RowSelection repay the time that it takes to find.
  std::optional<size_t> first_selective_step() const { return first_selective_step_; }

  // Returns what is needed of a step's outputs. It is one row only of a value that no other step
  // reads, so the step is free to compute that row or all of them.
  Needs OfOutputsOf(const Plan::Step& step) const;

  // Returns what is needed of the first output of the plan's step of this index, with its pooling.
  // That is all of it if a later step reads it.
  Need OfResultOf(size_t step) const;

 private:
  // In ascending order.
  enum Reading : uint8_t { kUnread, kReturnedInPart, kReadInPart, kReadWhole };

  // What the plan's outputs need of a value, which may be several of them.
  Need OfReturned(ValueId id) const;
  void Visit(size_t index);
  void Read(ValueId id, Reading reading);

  const Plan& plan_;
  const Needs needs_;
  std::vector<Reading> readings_;  // By ValueId.
  std::vector<bool> takes_;
  std::optional<size_t> first_selective_step_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_DEMAND_H_
