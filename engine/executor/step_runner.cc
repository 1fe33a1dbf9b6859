#include "engine/executor/step_runner.h"

#include <algorithm>

#include "base/status.h"
#include "engine/executor/output_shapes.h"
#include "engine/executor/rows.h"
#include "engine/executor/step_timer.h"
#include "engine/executor/subplan.h"
#include "engine/framework/batched_operator.h"
#include "engine/framework/evaluate.h"
#include "engine/operators/random/random.h"
#include "kernels/opencl/stream.h"

namespace ragtime {
namespace {

using Items = absl::Span<const int>;
using Tensors = absl::InlinedVector<Tensor, 3>;

// The threads for one call of an operator. The call is stopped once none of its items is wanted.
class CallParallel final : public Parallel {
 public:
  CallParallel(Parallel& outer, const BatchLayout& layout, Items items)
      : outer_(outer), layout_(layout), items_(items) {}

  int width() const override { return outer_.width(); }
  void RunParts(const Split& split, Part body) override { outer_.RunParts(split, body); }
  void Pause() override { outer_.Pause(); }
  bool stopped() const override {
    return outer_.stopped() ||
           std::ranges::all_of(items_, [&](int item) { return layout_.item(item).abandoned(); });
  }

 private:
  Parallel& outer_;
  const BatchLayout& layout_;
  const Items items_;
};

class StepRunner {
 public:
  StepRunner(const Plan::Step& step, BatchLayout& layout, const Operands& inputs, Arena& arena,
             DeviceStream& stream)
      : step_(step),
        layout_(layout),
        inputs_(inputs),
        arena_(arena),
        stream_(stream),
        outputs_(step.outputs.size()) {}

  Outputs Run(Parallel& parallel) && {
    const std::vector<int> items = layout_.LiveItems();
    const OutputShapes shapes = OutputShapes::Infer(step_, inputs_, items, layout_);
    if (CanAliasInput(items, shapes)) {
      AliasInput(items, shapes);
      return std::move(outputs_);
    }

    if (step_.on_device != nullptr) CheckForDevice(shapes, parallel);
    const bool all_allocated = AllocateOutputs(items, shapes);
    Compute(parallel);
    FailStoppedItems(layout_, parallel);
    // An operator that copies the elements of strings has only borrowed their records.
    if (!all_allocated || shapes.dtype(0) == DType::kString) {
      // What the operator allocated is scattered, and later steps want each value in one buffer.
      for (Ragged& output : outputs_) output = Pack(layout_, output, arena_);
    }
    if (StepTimer* const timer = layout_.item(items[0]).timer)
      timer->Count(layout_, inputs_, outputs_);
    return std::move(outputs_);
  }

 private:
  // Whether, for every item that is still live, the output is input 0 under another shape.
  bool CanAliasInput(Items items, const OutputShapes& shapes) const {
    return std::ranges::all_of(items, [&](int item) {
      if (!layout_.live(item)) return true;
      const std::optional<Shape>& output = shapes.shape(item, 0);
      return step_.kernel->AliasesFor(inputs_[0].Of(item)->shape(),
                                      output ? Ints(*output) : Ints());
    });
  }

  // Makes the outputs views of input 0, which leaves nothing to compute.
  void AliasInput(Items items, const OutputShapes& shapes) {
    for (size_t j = 0; j < outputs_.size(); ++j) {
      outputs_[j] = Ragged(layout_.size());
      for (const int item : items) {
        if (!layout_.live(item)) continue;
        Tensor& view = outputs_[j][item];
        view = inputs_[0].Of(item)->Reshaped(shapes.shape(item, j).value_or(Shape{0}));
        layout_.FailUnlessOk(item, CheckShape(view.shape()));
      }
    }
  }

  // A launch fails or succeeds as a whole, and its outputs can have no gaps. So the items at fault
  // fail before those are allocated.
  void CheckForDevice(const OutputShapes& shapes, Parallel& parallel) {
    for (const int item : layout_.LiveItems()) {
      if (std::ranges::count(shapes.shape(item, 0).value_or(Shape()), 0) > 0) continue;
      const TensorList inputs = TensorsOf(inputs_, item);
      OpContext context(inputs, {}, {arena_, layout_.item(item).owner, parallel});
      layout_.FailUnlessOk(item, step_.on_device->CheckItem(context));
    }
  }

  // Gives each output one buffer for all the items. A tensor whose shape is not yet known is left
  // absent, for the operator to allocate. Returns false if there is such a tensor.
  bool AllocateOutputs(Items items, const OutputShapes& shapes) {
    const bool on_device = step_.on_device != nullptr && !step_.on_device->WritesToHost();
    const bool in_image = on_device && step_.on_device->WritesImage();
    DeviceAllocator device(stream_, in_image ? std::optional(shapes.dtype(0)) : std::nullopt);
    Allocator& memory = on_device ? static_cast<Allocator&>(device) : arena_;
    bool all_allocated = true;
    for (size_t j = 0; j < outputs_.size(); ++j) {
      const auto shape_of = [&](int item) { return shapes.shape(item, j).value_or(Shape{0}); };
      outputs_[j] = AllocateRagged(layout_, shapes.dtype(j), shape_of, memory);
      for (const int item : items) {
        if (!layout_.live(item) || shapes.shape(item, j).has_value()) continue;
        outputs_[j][item] = Tensor();
        all_allocated = false;
      }
    }
    return all_allocated;
  }

  void Compute(Parallel& parallel) {
    const std::vector<int> items = layout_.LiveItems();
    if (step_.on_device != nullptr) {
      const absl::Status status = ComputeBatch(items, parallel);
      for (const int item : items) layout_.FailUnlessOk(item, status);
      return;
    }

    absl::InlinedVector<const Ragged*, 4> ragged_inputs;
    for (const Operand& input : inputs_) {
      if (input.ragged != nullptr) ragged_inputs.push_back(input.ragged);
    }

    // Consecutive items that one call to the operator can serve form a group.
    std::vector<Items> groups;
    int64_t elements = 0;
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0 && CanShareCall(ragged_inputs, items[i - 1], items[i])) {
        groups.back() = Items(groups.back().data(), groups.back().size() + 1);
      } else {
        groups.emplace_back(&items[i], 1);
      }
      for (const Ragged* input : ragged_inputs) elements += (*input)[items[i]].size();
    }

    // With few groups, the threads share each call. With many, each thread takes whole groups.
    if (std::ssize(groups) < 2 * int64_t{parallel.width()}) {
      for (const Items group : groups) ComputeGroup(group, parallel);
      return;
    }
    parallel.For(std::ssize(groups), elements / std::ssize(groups),
                 [&](int64_t begin, int64_t end) {
                   Serial serial(parallel);
                   for (int64_t i = begin; i < end; ++i) ComputeGroup(groups[i], serial);
                 });
  }

  // Whether the call that serves item `a` can also serve `b`, the next live item.
  bool CanShareCall(absl::Span<const Ragged* const> ragged_inputs, int a, int b) const {
    if (step_.batch_mode == BatchMode::kRowWise) {
      return RowsJoin(ragged_inputs, a, b, step_.row_rank) && OutputsAreAdjacent(a, b);
    }
    return step_.batch_mode == BatchMode::kBatched;
  }

  // AllocateRagged lays the items back to back, but one that fails after that leaves a gap.
  bool OutputsAreAdjacent(int a, int b) const {
    return std::ranges::all_of(outputs_,
                               [&](const Ragged& output) { return output[b].Follows(output[a]); });
  }

  void ComputeGroup(Items group, Parallel& parallel) {
    if (group.size() > 1) {
      CallParallel call(parallel, layout_, group);
      const absl::Status status = step_.batch_mode == BatchMode::kRowWise
                                      ? ComputeRows(group, call)
                                      : ComputeBatch(group, call);
      if (status.ok()) return;
    }
    // If a group fails, each of its items runs alone, so that only those at fault fail.
    for (const int& item : group) {
      CallParallel call(parallel, layout_, {&item, 1});
      if (!call.stopped()) ComputeItem(item, call);
    }
  }

  void ComputeItem(int item, Parallel& parallel) {
    Tensors outputs;
    for (Ragged& output : outputs_) outputs.push_back(std::move(output[item]));
    if (NeedsComputing(outputs)) {
      const TensorList inputs = TensorsOf(inputs_, item);
      OpContext context(inputs, absl::MakeSpan(outputs),
                        {arena_, layout_.item(item).owner, parallel}, layout_.item(item).decoding);
      // Inside a Loop, a random operator draws new numbers in each iteration.
      const int64_t* iterations = layout_.item(item).iterations.get();
      const auto* random =
          iterations != nullptr ? dynamic_cast<const Random*>(step_.kernel.get()) : nullptr;
      const absl::Status status =
          random != nullptr ? random->Draw(context, *iterations) : step_.kernel->Compute(context);
      if (!parallel.stopped()) layout_.FailUnlessOk(item, status);
    }
    for (size_t j = 0; j < outputs.size(); ++j) outputs_[j][item] = std::move(outputs[j]);
  }

  // Computes the rows of all `items` as one tensor. In each ragged input and each output, the items
  // must lie back to back, as CanShareCall has checked: the joined tensor is a view that starts at
  // the first item and reaches over the others.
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
    OpContext context(inputs, absl::MakeSpan(outputs), {arena_, no_budget_, parallel});
    return step_.kernel->Compute(context);
  }

  // Hands all `items` to a BatchedOperator or to a device, each with its own tensors.
  absl::Status ComputeBatch(Items items, Parallel& parallel) {
    std::vector<TensorList> inputs(items.size());
    std::vector<Tensors> outputs(items.size());
    std::vector<OpContext> contexts;
    for (size_t i = 0; i < items.size(); ++i) {
      inputs[i] = TensorsOf(inputs_, items[i]);
      for (const Ragged& output : outputs_) outputs[i].push_back(output[items[i]]);
      if (!NeedsComputing(outputs[i])) continue;
      contexts.emplace_back(inputs[i], absl::MakeSpan(outputs[i]),
                            Workspace(arena_, layout_.item(items[i]).owner, parallel),
                            layout_.item(items[i]).decoding);
    }
    if (contexts.empty()) return absl::OkStatus();
    if (step_.on_device != nullptr) {
      RAGTIME_ASSIGN_OR_RETURN(opencl::Stream* const stream, stream_.Get());
      RAGTIME_RETURN_IF_ERROR(step_.on_device->Launch(*stream, absl::MakeSpan(contexts)));
      // Without this wait, a profile would charge the device's time to the next download.
      return layout_.item(items[0]).timer != nullptr ? stream->Finish() : absl::OkStatus();
    }
    Workspace shared(arena_, no_budget_, parallel);
    return static_cast<const BatchedOperator&>(*step_.kernel)
        .ComputeBatch(absl::MakeSpan(contexts), shared);
  }

  const Plan::Step& step_;
  BatchLayout& layout_;
  const Operands& inputs_;
  Arena& arena_;
  DeviceStream& stream_;
  Outputs outputs_;
  // A call that serves many requests allocates only scratch space, which none of them pays for.
  const std::shared_ptr<MemoryBudget> no_budget_;
};

}  // namespace

TensorList TensorsOf(const Operands& operands, int item) {
  TensorList tensors;
  for (const Operand& operand : operands) tensors.push_back(operand.Of(item));
  return tensors;
}

void FailStoppedItems(BatchLayout& layout, const Parallel& parallel) {
  const bool all = parallel.stopped();
  for (int i = 0; i < layout.size(); ++i) {
    if (all || layout.item(i).abandoned())
      layout.FailUnlessOk(i, absl::AbortedError("it was stopped"));
  }
}

Outputs RunStep(const Plan::Step& step, BatchLayout& layout, const Operands& inputs, Arena& arena,
                DeviceStream& stream, Parallel& parallel, absl::Span<const Needs> needs) {
  if (step.batch_mode == BatchMode::kControlFlow) {
    return static_cast<const ControlFlow&>(*step.kernel)
        .Run(layout, inputs, step.outputs.size(), needs, arena, parallel);
  }
  return StepRunner(step, layout, inputs, arena, stream).Run(parallel);
}

}  // namespace ragtime
