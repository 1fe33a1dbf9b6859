#include "engine/axes/flow.h"

#include <algorithm>

#include "engine/axes/probes.h"
#include "engine/axes/provenance.h"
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

// Exporters make one branch of an If return an empty constant for an output that only the other
// branch computes.
bool IsPlaceholder(const TracedValue& value) {
  return !value.depends_on_data && value.info.has_rank && NumElements(value.info.shape) == 0;
}

// Fills in the axes that an operator's rule has left unset, by looking them up by their sizes. A
// value that has the same axis twice, as attention's scores do, pairs each index of that axis with
// every other, so the axis is mixed.
void CompleteAxes(TracedValue& y, AxisSets& sets) {
  y.axes.resize(y.info.shape.size(), kNoAxis);
  for (size_t i = 0; i < y.axes.size(); ++i) {
    if (y.info.shape[i] == 1) {
      y.axes[i] = kNoAxis;
    } else if (y.axes[i] == kNoAxis) {
      y.axes[i] = sets.OfSize(y.info.shape[i]);
    }
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (sets.Same(y.axes[earlier], y.axes[i])) sets.Mix(y.axes[i], Mixing::kCombined);
    }
  }
}

// Visits the steps of a plan and of its subplans in order, and records what it finds in `flow`.
class Walker {
 public:
  Walker(AxisFlow& flow, Symbols symbols, Probing probing)
      : flow_(flow), symbols_(std::move(symbols)), probing_(probing) {}

  // Returns the plan's outputs, and clears `fits` if a shape rule fails.
  Values Walk(const Plan& plan, const Values& inputs, bool& fits) {
    Values values(plan.value_count());
    for (ValueId id = 0; id < plan.value_count(); ++id) {
      if (plan.constant(id) != nullptr) values[id] = WithoutAxes(plan.info(id));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      TracedValue& input = values[plan.inputs()[i]];
      input = inputs[i];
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
    if (step.op == kCall) {
      std::optional<Values> results = WalkSubplan(SubplanOf(step, "plan"), in);
      fits &= results.has_value();
      return results ? *std::move(results) : Unranked(plan, step);
    }
    ValueInfoList infos;
    for (const TracedValue& value : in) infos.push_back(value.info);
    const absl::StatusOr<ValueInfoList> inferred =
        InferValueInfos(*step.kernel, infos, static_cast<int>(step.outputs.size()), symbols_);
    fits &= inferred.ok();
    Values out = Unranked(plan, step);
    for (size_t i = 0; inferred.ok() && i < out.size(); ++i) out[i] = WithoutAxes((*inferred)[i]);

    if (step.op == "Loop") {
      VisitLoop(step, in, out);
      return out;
    }
    ApplyAxisRule(step, in, out, flow_);
    for (TracedValue& y : out) CompleteAxes(y, flow_.sets);
    FollowProvenance(step, in, out, flow_.sets);
    if (probing_ == Probing::kOn && inferred.ok()) FollowProbes(step, in, out, flow_);
    return out;
  }

  // Returns the step's outputs as they are if nothing but their types is known.
  static Values Unranked(const Plan& plan, const Plan::Step& step) {
    Values out;
    for (const ValueId id : step.outputs) {
      const ValueInfo& known = plan.info(id);
      out.push_back({.info = {.dtype = known.dtype, .has_rank = false, .layout = step.layout},
                     .depends_on_data = true});
    }
    return out;
  }

  static const Subplan& SubplanOf(const Plan::Step& step, const char* name) {
    return *std::get<std::shared_ptr<const Subplan>>(step.attributes.at(name));
  }

  // Returns nullopt if the subplan cannot run on such inputs.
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
      out[i] = results.size() == 1 ? results[0][i] : MergeBranches(results[0][i], results[1][i]);
      out[i].info.layout = layout;
    }
    return out;
  }

  // Returns what is known about an If's output, which is either `a` or `b`.
  TracedValue MergeBranches(const TracedValue& a, const TracedValue& b) {
    if (IsPlaceholder(a) != IsPlaceholder(b)) return IsPlaceholder(a) ? b : a;
    TracedValue merged = {.info = {.dtype = a.info.dtype}, .depends_on_data = true};
    merged.info.has_rank = a.info.has_rank && b.info.has_rank && a.info.rank() == b.info.rank();
    if (!merged.info.has_rank) {
      flow_.sets.MixAll(a.axes, Mixing::kUnknown);
      flow_.sets.MixAll(b.axes, Mixing::kUnknown);
      return merged;
    }
    for (int i = 0; i < a.info.rank(); ++i) {
      const Dim& size = a.info.shape[i];
      if (flow_.sets.Same(a.axes[i], b.axes[i]) || size == b.info.shape[i]) {
        merged.info.shape.push_back(size);
        merged.axes.push_back(flow_.sets.Tie(a.axes[i], b.axes[i]));
        continue;
      }
      const uint8_t sources = size.sources() | b.info.shape[i].sources() | Dim::kData;
      merged.info.shape.push_back(symbols_.Fresh(sources));
      merged.axes.push_back(flow_.sets.Add(merged.info.shape.back()));
      flow_.sets.Mix(a.axes[i], Mixing::kUnknown);
      flow_.sets.Mix(b.axes[i], Mixing::kUnknown);
    }
    return merged;
  }

  // Walks only the first iteration. An output takes an axis from the body's result if the two have
  // the same size along it.
  void VisitLoop(const Plan::Step& step, Values in, Values& out) {
    constexpr int kFirstCarried = 2;  // After the counter and the condition.
    const Subplan& body = SubplanOf(step, "body");
    // A float that is carried with an unchanging shape is the state of a recurrent network.
    bool has_state = false;
    for (int i = 0; i < body.carried; ++i) {
      TracedValue& carried = in[kFirstCarried + i];
      carried = {.info = {.dtype = carried.info.dtype,
                          .has_rank = carried.info.has_rank,
                          .shape = carried.info.shape},
                 .axes = carried.axes,
                 .depends_on_data = true};
      const bool keeps_shape = i >= std::ssize(out) || out[i].info.shape == carried.info.shape;
      has_state |= keeps_shape && !kIntegers.Has(carried.info.dtype);
    }
    for (int i = 0; i < kFirstCarried; ++i) {
      const ValueInfo& declared = body.plan->info(body.plan->inputs()[i]);
      in[i] = WithoutAxes(declared);
      in[i].depends_on_data = true;
    }
    in[0].is_recurrent_counter = has_state;

    const std::optional<Values> results = WalkSubplan(body, in);
    if (!results) {
      for (const TracedValue& value : in) flow_.sets.MixAll(value.axes, Mixing::kUnknown);
    }
    for (int i = 0; i < std::ssize(out); ++i) {
      TracedValue& output = out[i];
      // A scan output has one more axis than the body's result, for the iterations, unless
      // those are joined along the result's first axis.
      const bool is_joined = body.joined[1 + i];
      const int added_axes = i < body.carried || is_joined ? 0 : 1;
      const TracedValue* result = results ? &(*results)[1 + i] : nullptr;
      const bool ranks_match =
          result != nullptr && result->info.rank() + added_axes == output.info.rank();
      if (is_joined && result != nullptr && !result->axes.empty())
        flow_.sets.Mix(result->axes[0], Mixing::kUnknown);
      for (int axis = 0; axis < output.info.rank(); ++axis) {
        const Dim& size = output.info.shape[axis];
        const bool keeps_axis = ranks_match && (axis > 0 || i < body.carried) &&
                                result->info.shape[axis - added_axes] == size;
        output.axes[axis] = keeps_axis ? result->axes[axis - added_axes] : flow_.sets.OfSize(size);
      }
      output.depends_on_data = true;
    }
  }

  AxisFlow& flow_;
  Symbols symbols_;
  const Probing probing_;
};

AxisFlow WalkOnce(const Plan& plan, const std::vector<ValueInfo>& inputs, const Symbols& symbols,
                  Probing probing) {
  AxisFlow flow;
  for (const ValueInfo& info : inputs) {
    TracedValue input = {.info = info, .depends_on_data = true, .copy_of = std::ssize(flow.inputs)};
    for (const Dim& size : info.shape) input.axes.push_back(flow.sets.OfSize(size));
    if (probing == Probing::kOn && info.dtype != DType::kString)
      input.probe = StartProbe(*input.copy_of, info.dtype);
    flow.inputs.push_back(std::move(input));
  }
  flow.outputs = Walker(flow, symbols, probing).Walk(plan, flow.inputs, flow.shapes_fit);
  return flow;
}

// Gives one symbol to the inputs' dynamic axes that `flow` has tied. Returns whether any changed.
bool ShareTiedSymbols(const AxisFlow& flow, std::vector<ValueInfo>& inputs) {
  bool changed = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (int axis = 0; axis < inputs[i].rank(); ++axis) {
      Dim& size = inputs[i].shape[axis];
      if (size.is_number()) continue;
      const Dim& tied = flow.sets.size(flow.inputs[i].axes[axis]);
      if (tied.is_number() || tied == size) continue;
      size = tied;
      changed = true;
    }
  }
  return changed;
}

}  // namespace

// Shape arithmetic may come before the step that ties two axes, and then does not know that their
// sizes are equal. So the walk is repeated with one symbol for such axes, until it finds no new
// tie.
AxisFlow FollowAxes(const Plan& plan, std::vector<ValueInfo> inputs, const Symbols& symbols,
                    Probing probing) {
  constexpr int kMostWalks = 4;
  for (int walk = 1;; ++walk) {
    AxisFlow flow = WalkOnce(plan, inputs, symbols, probing);
    const bool found_a_tie = ShareTiedSymbols(flow, inputs);
    if (!found_a_tie || walk == kMostWalks) return flow;
  }
}

}  // namespace ragtime
