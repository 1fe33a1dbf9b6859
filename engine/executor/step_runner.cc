#include "engine/executor/step_runner.h"

#include <algorithm>

#include "base/status.h"
#include "engine/executor/rows.h"
#include "engine/executor/subplan.h"
#include "engine/framework/batched_operator.h"
#include "engine/framework/evaluate.h"
#include "engine/operators/random/random.h"

namespace ragtime {
namespace {

using Items = absl::Span<const int>;
using Tensors = absl::InlinedVector<Tensor, 3>;

class StepRunner {
 public:
  StepRunner(const Plan::Step& step, BatchLayout& layout, const Operands& inputs, Arena& arena)
      : step_(step),
        layout_(layout),
        inputs_(inputs),
        arena_(arena),
        outputs_(step.outputs.size()) {}

  Outputs Run(Parallel& parallel) && {
    const bool packed = AllocateOutputs();
    if (!aliases_) Compute(parallel);
    if (!packed) {
      for (Ragged& output : outputs_) output = Pack(layout_, output, arena_);
    }
    return std::move(outputs_);
  }

 private:
  // Whether no shape rule can tell two items apart.
  bool LookAlike(int a, int b) const {
    return std::ranges::all_of(inputs_, [&](const Operand& input) {
      if (input.ragged == nullptr) return true;
      const Tensor& tensor = (*input.ragged)[a];
      return kFloats.Has(tensor.dtype()) && tensor.size() > Operator::kMostFloatsInRule &&
             tensor.shape() == (*input.ragged)[b].shape();
    });
  }

  // Returns whether every output's shape was known before running.
  bool AllocateOutputs() {
    const std::vector<int> items = layout_.LiveItems();
    const int count = static_cast<int>(outputs_.size());
    absl::InlinedVector<DType, 2> dtypes(count, DType::kUint8);
    std::vector<std::optional<Shape>> shapes(static_cast<size_t>(layout_.size()) * count);
    for (const int i : items) {
      if (i > 0 && layout_.live(i - 1) && LookAlike(i - 1, i)) {
        std::copy_n(&shapes[(i - 1) * outputs_.size()], count, &shapes[i * outputs_.size()]);
        continue;
      }
      const absl::StatusOr<ValueInfoList> infos =
          InferShapes(*step_.kernel, TensorsOf(inputs_, i), count);
      layout_.FailUnlessOk(i, infos.status());
      for (int j = 0; infos.ok() && j < count; ++j) {
        dtypes[j] = (*infos)[j].dtype;
        shapes[i * count + j] = (*infos)[j].StaticShape();
      }
    }

    aliases_ = std::ranges::all_of(items, [&](int i) {
      return !layout_.live(i) || step_.kernel->AliasesFor(inputs_[0].Of(i)->shape());
    });
    Allocator* elsewhere = step_.on_device != nullptr ? step_.on_device->memory() : nullptr;
    Allocator& memory = elsewhere != nullptr ? *elsewhere : arena_;
    bool all_known = true;
    for (int j = 0; j < count; ++j) {
      const auto shape_of = [&](int i) { return shapes[i * count + j].value_or(Shape{0}); };
      Ragged& value = outputs_[j] =
          aliases_ ? Ragged(layout_.size()) : AllocateRagged(layout_, dtypes[j], shape_of, memory);
      for (const int i : items) {
        if (!layout_.live(i)) continue;
        if (aliases_) {
          value[i] = inputs_[0].Of(i)->Reshaped(shape_of(i));
          layout_.FailUnlessOk(i, CheckShape(value[i].shape()));
        } else if (!shapes[i * count + j]) {
          value[i] = Tensor();
          all_known = false;
        }
      }
    }
    return all_known;
  }

  void Compute(Parallel& parallel) {
    const std::vector<int> items = layout_.LiveItems();
    if (step_.on_device != nullptr) {
      const absl::Status status = ComputeBatch(items, parallel);
      for (const int item : items) layout_.FailUnlessOk(item, status);
      return;
    }

    // Items that one call can serve form a group.
    absl::InlinedVector<const Ragged*, 4> ragged;
    for (const Operand& input : inputs_) {
      if (input.ragged != nullptr) ragged.push_back(input.ragged);
    }
    const bool row_wise = step_.batch_mode == BatchMode::kRowWise;
    std::vector<Items> groups;
    int64_t elements = 0;
    for (size_t i = 0; i < items.size(); ++i) {
      const bool joins =
          i > 0 && (row_wise ? RowsJoin(ragged, items[i - 1], items[i], step_.row_rank)
                             : step_.batch_mode == BatchMode::kBatched);
      if (!joins) groups.emplace_back(&items[i], 0);
      groups.back() = Items(groups.back().data(), groups.back().size() + 1);
      for (const Ragged* value : ragged) elements += (*value)[items[i]].size();
    }

    const auto compute = [&](Items group, Parallel& inner) {
      // If a group fails, each of its items runs alone, so that only those at fault fail.
      if (group.size() > 1 &&
          (row_wise ? ComputeRows(group, inner) : ComputeBatch(group, inner)).ok()) {
        return;
      }
      for (const int item : group) ComputeItem(item, inner);
    };
    if (std::ssize(groups) < 2 * int64_t{parallel.width()}) {
      for (const Items group : groups) compute(group, parallel);
      return;
    }
    parallel.For(std::ssize(groups), elements / std::ssize(groups),
                 [&](int64_t begin, int64_t end) {
                   Parallel serial;
                   for (int64_t i = begin; i < end; ++i) compute(groups[i], serial);
                 });
  }

  void ComputeItem(int item, Parallel& parallel) {
    Tensors outputs;
    for (Ragged& output : outputs_) outputs.push_back(std::move(output[item]));
    if (NeedsComputing(outputs)) {
      const TensorList inputs = TensorsOf(inputs_, item);
      OpContext context(inputs, absl::MakeSpan(outputs),
                        {arena_, layout_.item(item).owner, parallel});
      const int64_t* turns = layout_.item(item).turns.get();
      const auto* random =
          turns != nullptr ? dynamic_cast<const Random*>(step_.kernel.get()) : nullptr;
      layout_.FailUnlessOk(
          item, random != nullptr ? random->Draw(context, *turns) : step_.kernel->Compute(context));
    }
    for (size_t j = 0; j < outputs.size(); ++j) outputs_[j][item] = std::move(outputs[j]);
  }

  absl::Status ComputeRows(Items items, Parallel& parallel) {
    TensorList inputs = TensorsOf(inputs_, items[0]);
    std::vector<Tensor> joined(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs_[i].ragged == nullptr) continue;
      RAGTIME_ASSIGN_OR_RETURN(joined[i], JoinRows(*inputs_[i].ragged, items, step_.row_rank));
      inputs[i] = &joined[i];
    }
    RAGTIME_ASSIGN_OR_RETURN(const ValueInfoList infos,
                             InferShapes(*step_.kernel, inputs, static_cast<int>(outputs_.size())));
    Tensors outputs;
    for (size_t j = 0; j < infos.size(); ++j) {
      outputs.push_back(outputs_[j][items[0]].Reshaped(*infos[j].StaticShape()));
      RAGTIME_RETURN_IF_ERROR(CheckShape(outputs.back().shape()));
    }
    if (!NeedsComputing(outputs)) return absl::OkStatus();
    OpContext context(inputs, absl::MakeSpan(outputs), {arena_, nobody_, parallel});
    return step_.kernel->Compute(context);
  }

  absl::Status ComputeBatch(Items items, Parallel& parallel) {
    std::vector<TensorList> inputs(items.size());
    std::vector<Tensors> outputs(items.size());
    std::vector<OpContext> calls;
    for (size_t i = 0; i < items.size(); ++i) {
      inputs[i] = TensorsOf(inputs_, items[i]);
      for (const Ragged& output : outputs_) outputs[i].push_back(output[items[i]]);
      if (!NeedsComputing(outputs[i])) continue;
      calls.emplace_back(inputs[i], absl::MakeSpan(outputs[i]),
                         Workspace(arena_, layout_.item(items[i]).owner, parallel));
    }
    if (calls.empty()) return absl::OkStatus();
    Workspace shared(arena_, nobody_, parallel);
    return static_cast<const BatchedOperator&>(*step_.kernel)
        .ComputeBatch(absl::MakeSpan(calls), shared);
  }

  const Plan::Step& step_;
  BatchLayout& layout_;
  const Operands& inputs_;
  Arena& arena_;
  Outputs outputs_;
  bool aliases_ = false;
  // Scratch space that serves many requests is charged to none. It grows only with what they paid.
  const std::shared_ptr<MemoryBudget> nobody_;
};

}  // namespace

TensorList TensorsOf(const Operands& operands, int item) {
  TensorList tensors;
  for (const Operand& operand : operands) tensors.push_back(operand.Of(item));
  return tensors;
}

Outputs RunStep(const Plan::Step& step, BatchLayout& layout, const Operands& inputs, Arena& arena,
                Parallel& parallel) {
  if (step.batch_mode == BatchMode::kControlFlow) {
    return static_cast<const ControlFlow&>(*step.kernel)
        .Run(layout, inputs, step.outputs.size(), arena, parallel);
  }
  return StepRunner(step, layout, inputs, arena).Run(parallel);
}

}  // namespace ragtime
