#ifndef RAGTIME_ENGINE_EXECUTOR_PLAN_H_
#define RAGTIME_ENGINE_EXECUTOR_PLAN_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/framework/batched_operator.h"
#include "engine/framework/on_device.h"
#include "engine/framework/target.h"
#include "engine/graph/graph.h"

namespace ragtime {

class RowRule;

// How a step serves the items of a minibatch.
enum class BatchMode {
  kPerItem,      // A call for each.
  kRowWise,      // One call over the rows of all whose rows are alike.
  kBatched,      // One call, to a BatchedOperator or to a device.
  kRebatch,      // To or from a nested batch.
  kControlFlow,  // Plans of its own, for the items that go the same way.
};

// A graph made ready to run: its steps in order, with kernels chosen, weights prepared and
// lifetimes fixed. Immutable, and shared by all threads. A copy shares the kernels.
class Plan {
 public:
  struct Step {
    std::string op;
    std::string name;
    int64_t opset = 0;
    Attributes attributes;
    std::shared_ptr<Operator> kernel;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    std::vector<ValueId> expiring;  // Values that no later step reads.
    BatchMode batch_mode = BatchMode::kPerItem;
    int row_rank = 0;
    std::shared_ptr<const RowRule> row_rule;  // Never null.
    Device device = Device::kCpu;
    const OnDevice* on_device = nullptr;  // The kernel, if it is one.
    BatchLayoutId layout = kNoLayout;     // The innermost that it touches.
    std::string sources;  // For errors, the model's inputs that reach it: input "ids"
    std::vector<std::string> input_names;  // For people, with the weights that it has absorbed.

    std::string Label() const;
  };

  // Consumes a validated graph, freeing each weight once it is prepared. The plan can run once the
  // store has finished.
  static absl::StatusOr<Plan> Build(Graph graph, const Target& target, WeightStore& store);

  // Estimates the memory that a graph or its plan takes, apart from the constants' elements.
  static int64_t EstimateBytes(const Graph& graph);

  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  int value_count() const { return static_cast<int>(values_.size()); }
  const Tensor* constant(ValueId id) const {
    return values_[id].constant.get();
  }  // Null if ragged.
  // What validation found, for any request.
  const ValueInfo& info(ValueId id) const { return values_[id].info; }
  const std::string& name(ValueId id) const { return values_[id].name; }
  const Target& target() const { return target_; }
  // A model's plans share their weights. The outermost lists them, apart from those that it took
  // from another model, and the others list none.
  const WeightStore::Weights& weights() const { return weights_; }
  void set_weights(WeightStore::Weights weights) { weights_ = std::move(weights); }
  int64_t weight_bytes() const;
  // The most that any of its batched operators asks for, in subgraphs too.
  int64_t rows_to_fill() const { return rows_to_fill_; }

  // Follows the shape rules from what is known about the inputs, without computing. The first gives
  // the value info of every value, and the second those of the outputs.
  absl::StatusOr<std::vector<ValueInfo>> InferValues(absl::Span<const ValueInfo> inputs,
                                                     Symbols& symbols) const;
  absl::StatusOr<std::vector<ValueInfo>> Infer(absl::Span<const ValueInfo> inputs,
                                               Symbols& symbols) const;

 private:
  explicit Plan(Target target) : target_(std::move(target)) {}

  absl::Status AddSteps(Graph& graph, WeightStore& store);
  void FixLifetimes();

  Target target_;
  std::shared_ptr<Charge> charge_;  // For the steps and the values.
  std::vector<Step> steps_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  std::vector<Value> values_;
  WeightStore::Weights weights_;
  int64_t rows_to_fill_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_PLAN_H_
