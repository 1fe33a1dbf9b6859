#include "engine/executor/run.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/executor/pooled_download.h"
#include "engine/executor/selective_step.h"
#include "engine/executor/step_timer.h"

namespace ragtime {
namespace {

// `inner` is the item's sequence that is at fault, if only one is.
absl::Status Explain(const absl::Status& status, const Plan::Step& step,
                     const BatchLayout::Item& item, std::optional<int> inner = std::nullopt) {
  std::vector<std::string> places = {step.sources, item.name};
  if (inner)
    places.push_back(fmt::format("{}sequence {}", item.name.empty() ? "" : "its ", *inner));
  std::erase(places, "");
  return Within(absl::StrJoin(places, ", "),
                WithMessage(status, fmt::format("{} ({})", MessageOf(status), step.Label())));
}

// Whether an input is so large that it gains nothing from lying beside others.
bool FillsTilesAlone(const Tensor& input) { return input.byte_size() >= 128 << 10; }

}  // namespace

Run::Run(const Plan& plan, BatchLayout& layout, Arena& arena,
         absl::FunctionRef<const Tensor&(int item, int input)> input_of,
         absl::Span<const Needs> needs, bool packs)
    : plan_(plan),
      layout_(layout),
      arena_(arena),
      stream_(plan.target().device.get()),
      values_(plan.value_count()),
      demand_of_(layout.size()) {
  if (needs.empty()) demands_.emplace_back(plan, Needs());
  for (size_t item = 0; item < needs.size(); ++item) {
    demand_of_[item] = std::ranges::find(demands_, needs[item], &Demand::needs) - demands_.begin();
    if (demand_of_[item] == demands_.size()) demands_.emplace_back(plan, needs[item]);
  }
  for (int input = 0; input < std::ssize(plan.inputs()); ++input) {
    Ragged scattered(layout.size());
    for (int item = 0; item < layout.size(); ++item) scattered[item] = input_of(item, input);
    const bool copies = packs && !std::ranges::all_of(scattered, FillsTilesAlone);
    values_[plan.inputs()[input]] = copies ? Pack(layout, scattered, arena) : std::move(scattered);
  }
}

bool Run::done() const { return next_ == plan_.steps().size() || layout_.LiveItems().empty(); }

void Run::Step(Parallel& parallel) {
  const size_t index = next_++;
  const Plan::Step& step = plan_.steps()[index];
  for (int i = 0; i < layout_.size(); ++i) {
    layout_.SetIdle(i, !DemandOf(i).Takes(index));
    if (DemandOf(i).first_selective_step() == index && layout_.live(i)) SelectRows(i);
  }
  const std::vector<int> items = layout_.LiveItems();
  if (!items.empty()) Take(step, items, parallel);
  for (int i = 0; i < layout_.size(); ++i) layout_.SetIdle(i, false);
  for (const ValueId id : step.expiring) values_[id].clear();
}

void Run::SelectRows(int item) {
  RowSelection selection(plan_, DemandOf(item),
                         [&](ValueId id) { return ValueInfo::Of(*Find(id).Of(item)); });
  if (selection.empty()) return;
  selections_.resize(layout_.size());
  selections_[item] = std::move(selection);
}

void Run::Take(const Plan::Step& step, absl::Span<const int> items, Parallel& parallel) {
  StepTimer* const timer = layout_.item(0).timer;
  if (timer != nullptr) timer->Begin(step, std::ssize(items));
  NestedBatch* nested = nullptr;
  if (step.layout >= kFirstNested) {
    const size_t index = step.layout - kFirstNested;
    while (nested_batches_.size() <= index) nested_batches_.emplace_back(layout_);
    nested = &nested_batches_[index];
  }

  Outputs outputs = Compute(step, nested, parallel);
  for (size_t i = 0; i < outputs.size(); ++i) values_[step.outputs[i]] = std::move(outputs[i]);
  FailStoppedItems(layout_, parallel);

  for (const int i : items) {
    if (!layout_.live(i)) {
      layout_.Fail(i, Explain(layout_.status(i), step, layout_.item(i)));
    } else if (const auto failure = nested != nullptr ? nested->FailureOf(i) : std::nullopt) {
      layout_.Fail(i, Explain(failure->status, step, layout_.item(i), failure->sequence));
    }
  }
  if (timer != nullptr) timer->End();
}

Operand Run::Find(ValueId id) const {
  if (id == kNoValue) return {};
  if (const Tensor* constant = plan_.constant(id)) return {.constant = constant};
  return {.ragged = &values_[id]};
}

Outputs Run::ComputeOuter(const Plan::Step& step, Operands inputs, Parallel& parallel) {
  if (step.batch_mode == BatchMode::kControlFlow) {
    std::vector<Needs> needs(layout_.size());
    for (int i = 0; i < layout_.size(); ++i) needs[i] = DemandOf(i).OfOutputsOf(step);
    return RunStep(step, layout_, inputs, arena_, stream_, parallel, needs);
  }
  if (step.on_device != nullptr && step.on_device->WritesToHost()) {
    std::vector<Need> needs(layout_.size(), {Need::kEverything});
    for (const int i : layout_.LiveItems()) needs[i] = DemandOf(i).OfResultOf(next_ - 1);
    if (!std::ranges::all_of(needs, &Need::is_whole))
      return RunPooledDownload(layout_, inputs, arena_, stream_, needs);
  }
  if (selections_.empty()) return RunStep(step, layout_, inputs, arena_, stream_, parallel);
  return RunSelectiveStep(step, selections_, layout_, std::move(inputs), arena_, stream_, parallel);
}

Outputs Run::Compute(const Plan::Step& step, NestedBatch* nested, Parallel& parallel) {
  Operands inputs;
  for (const ValueId id : step.inputs) inputs.push_back(Find(id));
  if (nested == nullptr) return ComputeOuter(step, std::move(inputs), parallel);
  if (step.batch_mode == BatchMode::kRebatch)
    return nested->Rebatch(step, std::move(inputs), arena_, parallel);

  // A value that has no layout, but was too large to fold, has been computed for each owner. So has
  // one that the operator lets its sequences share.
  std::deque<Ragged> spread;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].ragged == nullptr || plan_.info(step.inputs[i]).layout >= kFirstNested) continue;
    inputs[i].ragged = &spread.emplace_back(nested->Spread(*inputs[i].ragged));
  }
  return RunStep(step, nested->LiveLayout(), inputs, arena_, stream_, parallel);
}

}  // namespace ragtime
