#include "engine/executor/demand.h"

#include <algorithm>

#include "engine/executor/row_rule.h"

namespace ragtime {

void Need::Add(const Need& other) {
  if (other.kind == kNothing || other == *this) return;
  *this = kind == kNothing ? other : Need{kEverything};
}

Demand::Demand(const Plan& plan, Needs needs)
    : plan_(plan),
      needs_(std::move(needs)),
      readings_(plan.value_count(), kUnread),
      takes_(plan.steps().size()) {
  for (size_t i = 0; i < plan.outputs().size(); ++i) {
    const Need::Kind kind = OfOutput(i).kind;
    if (kind == Need::kNothing) continue;
    Read(plan.outputs()[i], kind == Need::kOneRow ? kReturnedInPart : kReadWhole);
  }
  for (size_t index = plan.steps().size(); index-- > 0;) Visit(index);
}

Need Demand::OfOutput(size_t output) const {
  return needs_.empty() ? Need{Need::kEverything} : needs_[output];
}

void Demand::Visit(size_t index) {
  const Plan::Step& step = plan_.steps()[index];
  Reading most = kUnread;
  for (const ValueId id : step.outputs) most = std::max(most, readings_[id]);
  if (most == kUnread) return;
  takes_[index] = true;

  const RowRule& rule = *step.row_rule;
  const bool may_select = most != kReadWhole;
  if (may_select && rule.multiplies()) first_selective_step_ = index;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i] == kNoValue) continue;
    const RowRule::Use use = rule.use(i);
    const bool reads_all = use == RowRule::kAllRows || (use == RowRule::kSameRow && !may_select);
    Read(step.inputs[i], reads_all ? kReadWhole : kReadInPart);
  }
}

void Demand::Read(ValueId id, Reading reading) { readings_[id] = std::max(readings_[id], reading); }

Needs Demand::OfOutputsOf(const Plan::Step& step) const {
  Needs needs;
  for (const ValueId id : step.outputs) {
    Need& need = needs.emplace_back();
    if (readings_[id] > kReturnedInPart) need.kind = Need::kEverything;
    if (readings_[id] == kReturnedInPart) need = OfReturned(id);
  }
  return needs;
}

Need Demand::OfResultOf(size_t step) const {
  const ValueId id = plan_.steps()[step].outputs[0];
  for (size_t later = step + 1; later < takes_.size(); ++later) {
    if (takes_[later] && std::ranges::count(plan_.steps()[later].inputs, id) > 0)
      return {Need::kEverything};
  }
  return OfReturned(id);
}

Need Demand::OfReturned(ValueId id) const {
  Need need;
  for (size_t i = 0; i < plan_.outputs().size(); ++i) {
    if (plan_.outputs()[i] == id) need.Add(OfOutput(i));
  }
  return need;
}

}  // namespace ragtime
