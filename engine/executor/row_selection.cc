#include "engine/executor/row_selection.h"

#include <algorithm>

#include "engine/framework/evaluate.h"

namespace ragtime {
namespace {

using Steps = std::vector<const Plan::Step*>;
using Infos = std::map<ValueId, ValueInfo>;

// Runs the steps' shape rules. Returns the value infos of all their inputs and outputs, or nullopt
// if a rule fails.
std::optional<Infos> InferAhead(const Plan& plan, const Steps& steps,
                                RowSelection::InfoOf computed) {
  Infos infos = {{kNoValue, ValueInfo()}};
  Symbols symbols;
  for (const Plan::Step* step : steps) {
    // The rules of these steps are slow, or need more than one item's tensors.
    if (step->batch_mode == BatchMode::kControlFlow || step->layout >= kFirstNested) {
      for (const ValueId id : step->outputs)
        infos[id] = {.dtype = plan.info(id).dtype, .has_rank = false};
      continue;
    }
    ValueInfoList in;
    for (const ValueId id : step->inputs) {
      const auto [known, is_new] = infos.try_emplace(id);
      if (is_new) known->second = computed(id);
      in.push_back(known->second);
    }
    absl::StatusOr<ValueInfoList> out =
        InferValueInfos(*step->kernel, in, static_cast<int>(step->outputs.size()), symbols);
    if (!out.ok()) return std::nullopt;
    for (size_t i = 0; i < out->size(); ++i) infos[step->outputs[i]] = std::move((*out)[i]);
  }
  return infos;
}

// Collects what is read of each value, from the last step to the first.
class Selector {
 public:
  Selector(Infos infos, std::map<ValueId, RowSelection::Selected>& selected)
      : infos_(std::move(infos)), selected_(selected) {}

  void Read(ValueId id, Need need) {
    if (need.kind == Need::kOneRow) need = Resolve(id, need.row);
    needs_[id].Add(need);
  }

  void Visit(const Plan::Step& step) {
    const RowSelection::Selected* selected = Select(step);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const RowRule::Use use = step.row_rule->use(i);
      if (use == RowRule::kFixedRow) {
        Read(step.inputs[i], {Need::kOneRow, step.row_rule->fixed_row()});
      } else if (selected != nullptr && selected->input_axes[i]) {
        Read(step.inputs[i], {Need::kOneRow, {*selected->input_axes[i], selected->row.index}});
      } else if (use != RowRule::kOnlyShape) {
        Read(step.inputs[i], {Need::kEverything});
      }
    }
  }

 private:
  // Returns nullopt unless the value's shape is known, and is one that a tensor can have.
  std::optional<Shape> ShapeOf(ValueId id) const {
    const auto found = infos_.find(id);
    if (found == infos_.end()) return std::nullopt;
    const std::optional<Shape> shape = found->second.StaticShape();
    return shape && CheckShape(*shape).ok() ? shape : std::nullopt;
  }

  // Counts the row from the start. The value is needed whole unless that row is one of several.
  Need Resolve(ValueId id, Row row) const {
    const Shape shape = ShapeOf(id).value_or(Shape());
    if (row.axis >= std::ssize(shape) || CountElements(shape) == 0) return {Need::kEverything};
    const int64_t length = shape[row.axis];
    if (row.index < 0) row.index += length;
    if (length == 1 || row.index < 0 || row.index >= length) return {Need::kEverything};
    return {Need::kOneRow, row};
  }

  // Selects the step's outputs if it can, and returns the first.
  const RowSelection::Selected* Select(const Plan::Step& step) {
    Need need;
    for (const ValueId id : step.outputs) need.Add(needs_[id]);
    const auto has_row = [&](ValueId id) { return Resolve(id, need.row) == need; };
    if (need.kind != Need::kOneRow || !std::ranges::all_of(step.outputs, has_row)) return nullptr;

    absl::InlinedVector<Shape, 4> inputs(step.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (step.row_rule->use(i) != RowRule::kSameRow) continue;
      const std::optional<Shape> shape = ShapeOf(step.inputs[i]);
      if (!shape) return nullptr;
      inputs[i] = *shape;
    }
    const std::optional<RowRule::InputAxes> axes =
        step.row_rule->Follow(inputs, *ShapeOf(step.outputs[0]), need.row.axis);
    if (!axes) return nullptr;
    for (const ValueId id : step.outputs) selected_[id] = {need.row, *ShapeOf(id), *axes};
    return &selected_[step.outputs[0]];
  }

  const Infos infos_;
  std::map<ValueId, Need> needs_;
  std::map<ValueId, RowSelection::Selected>& selected_;
};

}  // namespace

Shape RowSelection::Selected::RowShape() const {
  Shape shape = whole;
  shape[row.axis] = 1;
  return shape;
}

RowSelection::RowSelection(const Plan& plan, const Demand& demand, InfoOf computed) {
  const size_t count = plan.steps().size();
  Steps steps;
  for (size_t i = demand.first_selective_step().value_or(count); i < count; ++i) {
    if (demand.Takes(i)) steps.push_back(&plan.steps()[i]);
  }
  std::optional<Infos> infos = InferAhead(plan, steps, computed);
  if (!infos) return;

  Selector selector(*std::move(infos), selected_);
  for (size_t i = 0; i < plan.outputs().size(); ++i)
    selector.Read(plan.outputs()[i], demand.OfOutput(i));
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) selector.Visit(**step);
}

const RowSelection::Selected* RowSelection::Find(ValueId id) const {
  const auto found = selected_.find(id);
  return found != selected_.end() ? &found->second : nullptr;
}

}  // namespace ragtime
