#include "engine/executor/run.h"

#include <algorithm>

#include "base/status.h"
#include "engine/executor/rows.h"
#include "engine/operators/evaluate.h"

namespace ragtime {
namespace {

using Outputs = absl::InlinedVector<Tensor, 2>;

absl::Status Explain(const absl::Status& status, const Plan::Step& step, const Layout::Item& item) {
  const char* comma = step.sources.empty() || item.name.empty() ? "" : ", ";
  return Within(step.sources + comma + item.name,
                Error(status.code(), "{} ({})", MessageOf(status), step.Label()));
}

}  // namespace

Run::Run(const Plan& plan, Layout& layout, Arena& arena,
         absl::FunctionRef<const Tensor&(int item, int input)> input_of)
    : plan_(plan), layout_(layout), arena_(arena), values_(plan.value_count()) {
  for (int input = 0; input < std::ssize(plan.inputs()); ++input) {
    const auto tensor_of = [&](int item) -> const Tensor& { return input_of(item, input); };
    values_[plan.inputs()[input]] = Pack(layout, tensor_of(0).dtype(), tensor_of, arena);
  }
}

bool Run::done() const { return next_ == plan_.steps().size() || LiveItems().empty(); }

void Run::Step(Parallel& parallel) {
  const Plan::Step& step = plan_.steps()[next_++];
  const std::vector<int> items = LiveItems();
  const bool packed = AllocateOutputs(step, items);
  if (!step.kernel->Aliases()) Compute(step, parallel);

  for (const ValueId id : packed ? Items() : step.outputs) {
    const std::vector<int> left = LiveItems();
    if (left.empty()) break;
    const Ragged scattered = std::move(values_[id]);
    const auto tensor_of = [&](int item) -> const Tensor& { return scattered[item]; };
    values_[id] = Pack(layout_, scattered[left[0]].dtype(), tensor_of, arena_);
  }
  for (const ValueId id : step.expiring) values_[id].clear();
  for (const int i : items) {
    if (!layout_.live(i)) layout_.Fail(i, Explain(layout_.status(i), step, layout_.item(i)));
  }
}

const Tensor* Run::Find(ValueId id, int item) const {
  if (id == kNoValue) return nullptr;
  return plan_.constant(id) != nullptr ? plan_.constant(id) : &values_[id][item];
}

Run::Inputs Run::InputsOf(const Plan::Step& step, int item) const {
  Inputs inputs;
  for (const ValueId id : step.inputs) inputs.push_back(Find(id, item));
  return inputs;
}

std::vector<int> Run::LiveItems() const {
  std::vector<int> items;
  items.reserve(layout_.size());
  for (int i = 0; i < layout_.size(); ++i) {
    if (layout_.live(i)) items.push_back(i);
  }
  return items;
}

bool Run::AllocateOutputs(const Plan::Step& step, Items items) {
  const int count = static_cast<int>(step.outputs.size());
  absl::InlinedVector<DType, 2> dtypes(count, DType::kUint8);
  std::vector<std::optional<Shape>> shapes(static_cast<size_t>(layout_.size()) * count);
  for (const int i : items) {
    const absl::StatusOr<FactList> facts = InferShapes(*step.kernel, InputsOf(step, i), count);
    layout_.FailUnlessOk(i, facts.status());
    for (int j = 0; facts.ok() && j < count; ++j) {
      dtypes[j] = (*facts)[j].dtype;
      shapes[i * count + j] = (*facts)[j].StaticShape();
    }
  }

  bool all_known = true;
  for (int j = 0; j < count; ++j) {
    const auto shape_of = [&](int i) { return shapes[i * count + j].value_or(Shape{0}); };
    Ragged& value = values_[step.outputs[j]];
    value = step.kernel->Aliases() ? Ragged(layout_.size())
                                   : AllocateRagged(layout_, dtypes[j], shape_of, arena_);
    for (const int i : items) {
      if (!layout_.live(i)) continue;
      if (step.kernel->Aliases()) {
        value[i] = Find(step.inputs[0], i)->Reshaped(shape_of(i));
        layout_.FailUnlessOk(i, CheckShape(value[i].shape()));
      } else if (!shapes[i * count + j]) {
        value[i] = Tensor();
        all_known = false;
      }
    }
  }
  return all_known;
}

void Run::Compute(const Plan::Step& step, Parallel& parallel) {
  // Items whose rows lie back to back, and are alike, form one group.
  const std::vector<int> items = LiveItems();
  absl::InlinedVector<const Ragged*, 4> ragged;
  for (const ValueId id : step.inputs) {
    if (id != kNoValue && plan_.constant(id) == nullptr) ragged.push_back(&values_[id]);
  }
  std::vector<Items> groups;
  int64_t elements = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    const bool joins =
        i > 0 && step.row_rank && RowsJoin(ragged, items[i - 1], items[i], *step.row_rank);
    if (!joins) groups.emplace_back(&items[i], 0);
    groups.back() = Items(groups.back().data(), groups.back().size() + 1);
    for (const Ragged* value : ragged) elements += (*value)[items[i]].size();
  }

  const auto compute = [&](Items group, Parallel& inner) {
    // If a group fails, each of its items runs alone, so that only those at fault fail.
    if (group.size() > 1 && ComputeRows(step, group, inner).ok()) return;
    for (const int item : group) ComputeItem(step, item, inner);
  };
  if (std::ssize(groups) < 2 * int64_t{parallel.width()}) {
    for (const Items group : groups) compute(group, parallel);
    return;
  }
  parallel.For(std::ssize(groups), elements / std::ssize(groups), [&](int64_t begin, int64_t end) {
    Parallel serial;
    for (int64_t i = begin; i < end; ++i) compute(groups[i], serial);
  });
}

void Run::ComputeItem(const Plan::Step& step, int item, Parallel& parallel) {
  Outputs outputs;
  for (const ValueId id : step.outputs) outputs.push_back(std::move(values_[id][item]));
  if (NeedsComputing(outputs)) {
    const Inputs inputs = InputsOf(step, item);
    Call call(inputs, absl::MakeSpan(outputs), arena_, layout_.item(item).owner, parallel);
    layout_.FailUnlessOk(item, step.kernel->Compute(call));
  }
  for (size_t j = 0; j < outputs.size(); ++j) {
    values_[step.outputs[j]][item] = std::move(outputs[j]);
  }
}

absl::Status Run::ComputeRows(const Plan::Step& step, Items items, Parallel& parallel) {
  Inputs inputs = InputsOf(step, items[0]);
  std::vector<Tensor> joined(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = step.inputs[i];
    if (id == kNoValue || plan_.constant(id) != nullptr) continue;
    RAGTIME_ASSIGN_OR_RETURN(joined[i], JoinRows(values_[id], items, *step.row_rank));
    inputs[i] = &joined[i];
  }
  RAGTIME_ASSIGN_OR_RETURN(
      const FactList facts,
      InferShapes(*step.kernel, inputs, static_cast<int>(step.outputs.size())));
  Outputs outputs;
  for (size_t j = 0; j < facts.size(); ++j) {
    outputs.push_back(values_[step.outputs[j]][items[0]].Reshaped(*facts[j].StaticShape()));
    RAGTIME_RETURN_IF_ERROR(CheckShape(outputs.back().shape()));
  }
  if (!NeedsComputing(outputs)) return absl::OkStatus();
  // Scratch space that serves many requests is charged to none. It grows only with what they paid.
  const std::shared_ptr<MemoryBudget> nobody;
  Call call(inputs, absl::MakeSpan(outputs), arena_, nobody, parallel);
  return step.kernel->Compute(call);
}

}  // namespace ragtime
