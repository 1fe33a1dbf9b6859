#include "engine/inspect/savings.h"

#include <numeric>

#include "base/status.h"
#include "engine/executor/row_selection.h"
#include "engine/model/needs.h"

namespace ragtime {
namespace {

// A decoder has dozens of outputs for its cache, which are all alike.
constexpr int kMostOutputs = 3;

// A smaller saving is not worth a line.
constexpr double kMostShare = 0.99;

double CostOf(const Plan& plan, const Needs& needs, absl::Span<const ValueInfo> sample,
              absl::Span<const double> operations) {
  const Demand demand(plan, needs);
  const RowSelection selection(plan, demand, [&](ValueId id) { return sample[id]; });
  double cost = 0;
  for (size_t i = 0; i < plan.steps().size(); ++i) {
    if (!demand.Takes(i)) continue;
    const RowSelection::Selected* selected = selection.Find(plan.steps()[i].outputs[0]);
    cost += operations[i] / static_cast<double>(selected != nullptr ? selected->length() : 1);
  }
  return cost;
}

}  // namespace

std::vector<Saving> FindSavings(const Model& model, absl::Span<const ValueInfo> sample,
                                absl::Span<const double> operations) {
  const double all = std::accumulate(operations.begin(), operations.end(), 0.0);
  const std::vector<TensorSpec>& outputs = model.signature().outputs;
  const auto cost_of = [&](int output, Reduction::Kind reduction) {
    const Needs needs = NeedsOf(model, {{output, {reduction}}}, /*masks=*/nullptr);
    return CostOf(model.plan(), needs, sample, operations);
  };
  std::vector<Saving> savings;
  const auto add_if_cheaper = [&](double cost, double than, std::string request) {
    if (cost < kMostShare * than) savings.push_back({std::move(request), cost / all});
  };

  const double usual = CostOf(model.plan(), Needs(), sample, operations);
  add_if_cheaper(usual, all, "all outputs");
  for (int i = 0; i < std::min<int>(kMostOutputs, std::ssize(outputs)); ++i) {
    const std::string name = Quoted(outputs[i].name);
    const double alone = cost_of(i, Reduction::kNone);
    add_if_cheaper(alone, usual, "only " + name);
    if (!outputs[i].sequence_axis) continue;
    const double first = cost_of(i, Reduction::kFirst);
    const double last = cost_of(i, Reduction::kLast);
    add_if_cheaper(first, alone,
                   fmt::format("the first {}step of {}", first == last ? "or last " : "", name));
    if (first != last) add_if_cheaper(last, alone, "the last step of " + name);
  }
  return savings;
}

}  // namespace ragtime
