#include "engine/inspect/dry_run.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <tuple>

#include "engine/framework/evaluate.h"
#include "engine/inspect/steps.h"
#include "engine/tracing/trials.h"

namespace ragtime {
namespace {

// A Loop's inputs start with its trip count and its condition, and the carried values follow.
constexpr int kFirstCarried = 2;

std::optional<int64_t> KnownScalar(const ValueInfo& info) {
  const std::optional<Shape> elements = info.StaticElements();
  return elements && elements->size() == 1 ? std::optional((*elements)[0]) : std::nullopt;
}

bool HaveRanks(const ValueInfoList& infos) {
  return std::ranges::all_of(infos, &ValueInfo::has_rank);
}

class Follower {
 public:
  // `guess` stands for each size that is not known. Without it, they are symbols.
  explicit Follower(std::optional<int64_t> guess) : guess_(guess) {}

  Symbols& symbols() { return symbols_; }

  DryRun Follow(const Plan& plan, const std::vector<ValueInfo>& inputs) {
    DryRun run = {.values = std::vector<ValueInfo>(plan.value_count())};
    for (ValueId id = 0; id < plan.value_count(); ++id) {
      if (plan.constant(id) != nullptr) run.values[id] = plan.info(id);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      run.values[plan.inputs()[i]] = inputs[i];
      run.values[plan.inputs()[i]].layout = kInputsLayout;
    }
    for (const Plan::Step& step : plan.steps()) FollowStep(plan, step, run);
    return run;
  }

 private:
  void FollowStep(const Plan& plan, const Plan::Step& step, DryRun& run) {
    ValueInfoList in;
    for (const ValueId id : step.inputs)
      in.push_back(id == kNoValue ? ValueInfo() : run.values[id]);
    absl::StatusOr<ValueInfoList> inferred =
        InferValueInfos(*step.kernel, in, static_cast<int>(step.outputs.size()), symbols_);
    if (!inferred.ok()) {
      ++run.refusals;
      run.has_guesses = true;
      in = ForAnyRequest(plan, step.inputs);
      inferred = ForAnyRequest(plan, step.outputs);
    }
    ValueInfoList& out = *inferred;

    DryRun::Step& result = run.steps.emplace_back();
    if (step.op == "If") result.subgraphs = FollowIf(step, in, out);
    if (step.op == kCall)
      result.subgraphs.push_back(FollowSubplan(*SubplansOf(step)[0].subplan, in));
    for (ValueInfo& info : out) run.has_guesses |= GuessSizes(info);
    if (step.op == "Loop") result.subgraphs = FollowLoop(step, in, out);
    if (HaveRanks(in) && HaveRanks(out)) {
      result.kernel = step.kernel->Describe(in, out);
      run.multiply_adds += static_cast<double>(result.kernel.multiply_adds.number());
    }
    for (const DryRun& inner : result.subgraphs) {
      if (inner.times == 0) continue;
      run.multiply_adds += static_cast<double>(inner.times) * inner.multiply_adds;
      run.refusals += inner.refusals;
      run.has_guesses |= inner.has_guesses;
    }
    for (size_t i = 0; i < out.size(); ++i) run.values[step.outputs[i]] = std::move(out[i]);
  }

  // The If's own shape rule merges its branches. This gives `out` the shapes of the one taken.
  std::vector<DryRun> FollowIf(const Plan::Step& step, const ValueInfoList& in,
                               ValueInfoList& out) {
    const std::vector<NamedSubplan> subplans = SubplansOf(step);
    std::vector<DryRun> branches;
    branches.reserve(subplans.size());
    for (const NamedSubplan& each : subplans) branches.push_back(FollowSubplan(*each.subplan, in));

    const auto merit = [&](int i) {
      return std::tuple(subplans[i].subplan->plan.ok(), -branches[i].refusals,
                        branches[i].multiply_adds);
    };
    const std::optional<int64_t> condition = KnownScalar(in[0]);
    const int taken = (condition ? *condition != 0 : merit(0) >= merit(1)) ? 0 : 1;
    branches[1 - taken].times = 0;
    if (!condition) {
      branches[taken].has_guesses = true;
      branches[taken].refusals += branches[1 - taken].refusals;  // That branch may run too.
    }

    const absl::StatusOr<Plan>& plan = subplans[taken].subplan->plan;
    if (!plan.ok() || (!condition && !guess_)) return branches;
    for (size_t i = 0; i < out.size(); ++i) {
      const ValueInfo& info = branches[taken].values[plan->outputs()[i]];
      out[i].has_rank = info.has_rank;
      out[i].shape = info.shape;
    }
    return branches;
  }

  std::vector<DryRun> FollowLoop(const Plan::Step& step, const ValueInfoList& in,
                                 const ValueInfoList& out) {
    const Subplan& body = *SubplansOf(step)[0].subplan;
    const ValueInfoList declared = ForAnyRequest(*body.plan, body.plan->inputs());
    // The shapes of the Loop's outputs hold for the carried values in every iteration.
    ValueInfoList each_time = in;
    for (int i = 0; i < kFirstCarried + body.carried; ++i) {
      const int output = i - kFirstCarried;
      each_time[i] = output >= 0 && output < std::ssize(out) ? out[output] : declared[i];
    }
    std::vector<DryRun> runs;
    DryRun& run = runs.emplace_back(FollowSubplan(body, each_time));

    // Exporters write a "while" as a Loop with the largest trip count there is.
    constexpr int64_t kMostTrips = 1'000'000;
    const std::optional<int64_t> trips = KnownScalar(in[0]);
    const bool is_counted = trips && *trips <= kMostTrips;
    run.times = is_counted ? std::max<int64_t>(*trips, 0) : guess_.value_or(1);
    const bool may_stop_early = body.plan->outputs()[0] != body.plan->inputs()[1];
    run.has_guesses |= !is_counted || may_stop_early;
    return runs;
  }

  DryRun FollowSubplan(const Subplan& subplan, const ValueInfoList& in) {
    if (!subplan.plan.ok()) return {.refusals = 1, .has_guesses = true};
    std::vector<ValueInfo> inputs;
    inputs.reserve(subplan.inputs.size());
    for (const int input : subplan.inputs) inputs.push_back(in[input]);
    return Follow(*subplan.plan, inputs);
  }

  // Returns what validation found for these values, without the plan's own symbols and layouts.
  ValueInfoList ForAnyRequest(const Plan& plan, const std::vector<ValueId>& ids) {
    ValueInfoList infos;
    for (const ValueId id : ids) {
      ValueInfo& info = infos.emplace_back(id == kNoValue ? ValueInfo() : plan.info(id));
      info.symbolic_values.clear();
      info.layout = std::min(info.layout, kInputsLayout);
      for (Dim& size : info.shape) {
        if (!size.is_number()) size = guess_ ? Dim(*guess_) : symbols_.Fresh(size.sources());
      }
    }
    return infos;
  }

  // Returns whether anything about the value's shape was unknown.
  bool GuessSizes(ValueInfo& info) const {
    if (info.has_rank && std::ranges::all_of(info.shape, &Dim::is_number)) return false;
    if (guess_) std::ranges::replace_if(info.shape, std::not_fn(&Dim::is_number), *guess_);
    return true;
  }

  const std::optional<int64_t> guess_;
  Symbols symbols_;
};

}  // namespace

DryRun DryRun::Of(const Model& model, const Sizes& sizes) {
  const bool guesses = sizes.length.is_number() && sizes.others.is_number();
  Follower follower(guesses ? std::optional(sizes.length.number()) : std::nullopt);
  const auto named = [&](const Dim& size) {
    return size.is_number() ? size : follower.symbols().Fresh(size.sources());
  };
  const Dim length = named(sizes.length);
  std::vector<ValueInfo> inputs = InputInfos(model.signature(), [&](InputAxis at) -> Dim {
    const TensorSpec& spec = model.signature().inputs[at.input];
    if (at.axis == spec.batch_axis) return 1;
    if (at.axis == spec.sequence_axis) return spec.is_past ? Dim(0) : length;
    return named(sizes.others);
  });
  for (const HiddenInput& hidden : model.state().inputs)
    inputs.push_back(ValueInfo::Of(hidden.value));
  return follower.Follow(model.plan(), inputs);
}

}  // namespace ragtime
