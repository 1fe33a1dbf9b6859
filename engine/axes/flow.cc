#include "engine/axes/flow.h"

#include <algorithm>

#include "engine/axes/probes.h"
#include "engine/axes/rules.h"
#include "engine/executor/subplan.h"
#include "engine/framework/evaluate.h"

namespace ragtime {
namespace {

using Values = std::vector<TracedValue>;

TracedValue WithoutAxes(ValueInfo info) {
  const size_t rank = info.shape.size();
  return {.info = std::move(info), .axes = AxisIds(rank, kNoAxis)};
}

// Exporters give a branch such a constant for an output that only the other branch computes.
bool IsPlaceholder(const TracedValue& value) {
  return !value.has_data && value.info.has_rank && NumElements(value.info.shape) == 0;
}

class Walker {
 public:
  Walker(AxisFlow& flow, Symbols symbols) : flow_(flow), symbols_(std::move(symbols)) {}

  // Returns the plan's outputs, and clears `fits` if a shape rule objects.
  Values Walk(const Plan& plan, const Values& inputs, bool& fits) {
    Values values(plan.value_count());
    for (ValueId id = 0; id < plan.value_count(); ++id) {
      if (plan.constant(id) != nullptr) values[id] = WithoutAxes(plan.info(id));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      TracedValue& input = values[plan.inputs()[i]] = inputs[i];
      input.info.layout = kInputsLayout;
    }
    for (const Plan::Step& step : plan.steps()) {
      Values in;
      for (const ValueId id : step.inputs) {
        in.push_back(id == kNoValue ? TracedValue() : WithTiedSizes(values[id]));
      }
      Values out = Visit(plan, step, in, fits);
      for (size_t i = 0; i < out.size(); ++i) values[step.outputs[i]] = std::move(out[i]);
    }
    Values outputs;
    for (const ValueId id : plan.outputs()) outputs.push_back(WithTiedSizes(values[id]));
    return outputs;
  }

 private:
  // Tied axes get one symbol for their size, so that shape rules see that they are equal.
  TracedValue WithTiedSizes(TracedValue value) const {
    for (size_t i = 0; i < value.axes.size(); ++i) {
      Dim& size = value.info.shape[i];
      if (value.axes[i] != kNoAxis && !size.is_number()) size = flow_.sets.size(value.axes[i]);
    }
    return value;
  }

  Values Visit(const Plan& plan, const Plan::Step& step, const Values& in, bool& fits) {
    if (step.op == "If") return VisitIf(plan, step, in, fits);
    ValueInfoList infos;
    for (const TracedValue& value : in) infos.push_back(value.info);
    const absl::StatusOr<ValueInfoList> inferred =
        InferValueInfos(*step.kernel, infos, static_cast<int>(step.outputs.size()), symbols_);
    fits &= inferred.ok();
    Values out = Unranked(plan, step);
    for (size_t i = 0; inferred.ok() && i < out.size(); ++i) out[i] = WithoutAxes((*inferred)[i]);

    if (step.op == "Loop") {
      VisitLoop(step, in, out);
    } else {
      ApplyAxisRule(step, in, out, flow_);
      if (inferred.ok()) FollowProbes(step, in, out, flow_);
    }
    return out;
  }

  static Values Unranked(const Plan& plan, const Plan::Step& step) {
    Values out;
    for (const ValueId id : step.outputs) {
      const ValueInfo& known = plan.info(id);
      out.push_back({.info = {.dtype = known.dtype, .has_rank = false, .layout = step.layout},
                     .has_data = true});
    }
    return out;
  }

  static const Subplan& SubplanOf(const Plan::Step& step, const char* name) {
    return *std::get<std::shared_ptr<const Subplan>>(step.attributes.at(name));
  }

  // Nothing if the subplan cannot run on such inputs.
  std::optional<Values> WalkSubplan(const Subplan& subplan, const Values& in) {
    if (!subplan.plan.ok()) return std::nullopt;
    Values inputs;
    for (const int input : subplan.inputs) inputs.push_back(in[input]);
    bool fits = true;
    Values outputs = Walk(*subplan.plan, inputs, fits);
    if (!fits) return std::nullopt;
    return outputs;
  }

  Values VisitIf(const Plan& plan, const Plan::Step& step, const Values& in, bool& fits) {
    const Shape condition = in[0].info.StaticElements().value_or(Shape());
    std::vector<Values> results;
    for (const bool taken : {true, false}) {
      if (condition.size() == 1 && (condition[0] != 0) != taken) continue;
      const Subplan& branch = SubplanOf(step, taken ? "then_branch" : "else_branch");
      if (std::optional<Values> outputs = WalkSubplan(branch, in)) results.push_back(*outputs);
    }
    Values out = Unranked(plan, step);
    fits &= !results.empty();
    for (size_t i = 0; i < out.size() && !results.empty(); ++i) {
      const BatchLayoutId layout = out[i].info.layout;
      out[i] = results.size() == 1 ? results[0][i] : Either(results[0][i], results[1][i]);
      out[i].info.layout = layout;
    }
    return out;
  }

  // What holds for a value that is one of these two.
  TracedValue Either(const TracedValue& a, const TracedValue& b) {
    if (IsPlaceholder(a) != IsPlaceholder(b)) return IsPlaceholder(a) ? b : a;
    TracedValue either = {.info = {.dtype = a.info.dtype}, .has_data = true};
    either.info.has_rank = a.info.has_rank && b.info.has_rank && a.info.rank() == b.info.rank();
    if (!either.info.has_rank) {
      MixAll(a, Mixing::kUnknown, flow_.sets);
      MixAll(b, Mixing::kUnknown, flow_.sets);
      return either;
    }
    for (int i = 0; i < a.info.rank(); ++i) {
      const Dim& size = a.info.shape[i];
      if (flow_.sets.Same(a.axes[i], b.axes[i]) || size == b.info.shape[i]) {
        either.info.shape.push_back(size);
        either.axes.push_back(flow_.sets.Tie(a.axes[i], b.axes[i]));
        continue;
      }
      const uint8_t sources = size.sources() | b.info.shape[i].sources() | Dim::kData;
      either.info.shape.push_back(symbols_.Fresh(sources));
      either.axes.push_back(flow_.sets.Add(either.info.shape.back()));
      flow_.sets.Mix(a.axes[i], Mixing::kUnknown);
      flow_.sets.Mix(b.axes[i], Mixing::kUnknown);
    }
    return either;
  }

  // Walks the first iteration. It stands for the others as far as the carried axes come back.
  void VisitLoop(const Plan::Step& step, Values in, Values& out) {
    constexpr int kFirstCarried = 2;  // After the counter and the condition.
    const Subplan& body = SubplanOf(step, "body");
    bool has_state = false;
    for (int i = 0; i < body.carried; ++i) {
      TracedValue& carried = in[kFirstCarried + i];
      carried = {.info = {.dtype = carried.info.dtype,
                          .has_rank = carried.info.has_rank,
                          .shape = carried.info.shape},
                 .axes = carried.axes,
                 .has_data = true};
      const bool keeps_shape = i >= std::ssize(out) || out[i].info.shape == carried.info.shape;
      has_state |= keeps_shape && !kIntegers.Has(carried.info.dtype);
    }
    for (int i = 0; i < kFirstCarried; ++i) {
      const ValueInfo& declared = body.plan->info(body.plan->inputs()[i]);
      in[i] = WithoutAxes(declared);
      in[i].has_data = true;
    }
    in[0].is_recurrent_counter = has_state;

    const std::optional<Values> results = WalkSubplan(body, in);
    if (!results) {
      for (const TracedValue& value : in) MixAll(value, Mixing::kUnknown, flow_.sets);
    }
    for (int i = 0; i < std::ssize(out); ++i) {
      TracedValue& output = out[i];
      const int stacked = i < body.carried ? 0 : 1;  // Other outputs gain an axis of iterations.
      const TracedValue* result = results ? &(*results)[1 + i] : nullptr;
      const bool follows = result != nullptr && result->info.rank() + stacked == output.info.rank();
      for (int axis = 0; axis < output.info.rank(); ++axis) {
        const Dim& size = output.info.shape[axis];
        const bool steady =
            follows && axis >= stacked && result->info.shape[axis - stacked] == size;
        output.axes[axis] = steady ? result->axes[axis - stacked] : flow_.sets.OfSize(size);
      }
      output.has_data = true;
    }
  }

  AxisFlow& flow_;
  Symbols symbols_;
};

AxisFlow WalkOnce(const Plan& plan, const std::vector<ValueInfo>& inputs, const Symbols& symbols) {
  AxisFlow flow;
  for (const ValueInfo& info : inputs) {
    TracedValue input = {.info = info, .has_data = true, .copy_of = std::ssize(flow.inputs)};
    for (const Dim& size : info.shape) input.axes.push_back(flow.sets.OfSize(size));
    input.probe = StartProbe(*input.copy_of, info.dtype);
    flow.inputs.push_back(std::move(input));
  }
  flow.outputs = Walker(flow, symbols).Walk(plan, flow.inputs, flow.shapes_fit);
  return flow;
}

}  // namespace

// Shape arithmetic that comes before a tie cannot profit from it. So the walk is repeated, with one
// symbol for the inputs' axes that were found to be tied, until it finds no more.
AxisFlow FollowAxes(const Plan& plan, std::vector<ValueInfo> inputs, const Symbols& symbols) {
  constexpr int kMostWalks = 4;
  for (int walk = 1;; ++walk) {
    AxisFlow flow = WalkOnce(plan, inputs, symbols);
    bool found_a_tie = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (int axis = 0; axis < inputs[i].rank(); ++axis) {
        Dim& size = inputs[i].shape[axis];
        if (size.is_number()) continue;
        const Dim& tied = flow.sets.size(flow.inputs[i].axes[axis]);
        if (tied.is_number() || tied == size) continue;
        size = tied;
        found_a_tie = true;
      }
    }
    if (!found_a_tie || walk == kMostWalks) return flow;
  }
}

}  // namespace ragtime
