#include <algorithm>

#include "engine/executor/control_flow/scan_output.h"
#include "engine/executor/stragglers.h"
#include "engine/executor/subplan.h"
#include "engine/framework/axes.h"
#include "engine/framework/define.h"

namespace ragtime::ops {
namespace {

// The limit is for one item, and counts the iterations of inner loops too.
constexpr int64_t kMaxIterations = 1'000'000;

// Fails the items that are still going, and returns true, if they have held up other requests for
// too long.
bool StopStragglers(BatchLayout& layout, absl::Span<const int> going) {
  Stragglers* const stragglers = layout.item(going[0]).stragglers;
  if (stragglers == nullptr || !stragglers->has_several_owners()) return false;
  if (!stragglers->MustStop(layout, going, Stragglers::Clock::now())) return false;
  for (const int item : going) layout.Fail(item, absl::AbortedError("it held up other requests"));
  return true;
}

}  // namespace

// The items that have not finished run each iteration together.
class Loop : public ControlFlow {
 public:
  explicit Loop(NodeReader& node)
      : body_(node.Require<std::shared_ptr<const Subplan>>("body")),
        carried_(static_cast<int>(body_->carried)) {
    for (int i = kCondition; i < kCarried + carried_; ++i) {
      const DType taken = BodyInput(i).dtype, returned = BodyOutput(i - kCarried).dtype;
      if (taken != returned)
        node.Fail(Invalid("its body takes input {} as {}, but returns it as {}", i,
                          DTypeName(taken), DTypeName(returned)));
    }
  }

  DType OutputType(ValueInfos /*in*/, int output) const override {
    return BodyOutput(output).dtype;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    ValueInfoList state = FirstIterationInputs(in);
    const std::optional<std::vector<ValueInfo>> results = Settle(state);
    for (int i = 0; i < std::ssize(out); ++i) {
      const ValueInfo& info = i < carried_ ? state[kCarried + i]
                              : results    ? (*results)[1 + i]
                                           : BodyOutput(i);
      out[i].has_rank = info.has_rank && (i >= carried_ || BodyInput(kCarried + i).has_rank);
      if (!out[i].has_rank) continue;
      if (i >= carried_) out[i].shape = {TripCount(in)};
      for (const Dim& size : info.shape)
        out[i].shape.push_back(results || (i >= carried_ && size.is_number()) ? size
                                                                              : Dim::Unknown());
      if (!body_->joined[1 + i]) continue;
      if (info.rank() == 0) return Invalid("scalars have no axis to be joined along");
      out[i].shape[1] = out[i].shape[0] * out[i].shape[1];
      out[i].shape.erase(out[i].shape.begin());
    }
    return absl::OkStatus();
  }

  Outputs Run(BatchLayout& layout, const Operands& inputs, size_t count,
              absl::Span<const Needs> /*needs*/, Arena& arena, Parallel& parallel) const override {
    std::vector<int> going = layout.LiveItems();
    std::vector<State> states(layout.size());
    BatchLayout counted = layout;
    for (const int item : going) {
      counted.CountIterations(item);
      counted.FailUnlessOk(item, Start(inputs, item, count, states[item]));
    }

    for (int64_t iteration = 0;; ++iteration) {
      parallel.Pause();
      FailStoppedItems(counted, parallel);
      std::erase_if(going, [&](int item) {
        return !counted.live(item) || !states[item].going || iteration >= states[item].trip_count;
      });
      if (going.empty() || StopStragglers(counted, going)) break;
      const Tensor number = Tensor::Of<int64_t>(*BodyInput(kIteration).StaticShape(), {iteration});
      const Tensor yes = Tensor::Of<bool>(*BodyInput(kCondition).StaticShape(), {true});
      const std::vector<Ragged> results =
          body_->Run(counted, going, arena, parallel, [&](int item, int input) -> const Tensor& {
            if (input < kCarried) return input == kIteration ? number : yes;
            return input < kCarried + carried_ ? states[item].carried[input - kCarried]
                                               : *inputs[input].Of(item);
          });
      for (size_t i = 0; i < going.size(); ++i) {
        if (counted.live(going[i]))
          counted.FailUnlessOk(
              going[i], Advance(results, i, counted.item(going[i]), arena, states[going[i]]));
      }
    }

    Outputs outputs(count, Ragged(layout.size()));
    for (const int item : layout.LiveItems()) {
      layout.FailUnlessOk(item, counted.status(item));
      for (int j = 0; layout.live(item) && j < std::ssize(outputs); ++j) {
        const auto slice = [&] {
          return body_->Infer(FirstIterationInputs(InfosOf(TensorsOf(inputs, item))))[1 + j];
        };
        outputs[j][item] = j < carried_ ? states[item].carried[j]
                                        : states[item].scan_outputs[j - carried_].Whole(slice);
      }
    }
    for (Ragged& output : outputs) output = Pack(layout, output, arena);
    return outputs;
  }

 private:
  // The body's inputs. The node's are in the same order, with the trip count in the first place.
  enum Input { kIteration, kCondition, kCarried };

  struct State {
    int64_t trip_count = std::numeric_limits<int64_t>::max();
    bool going = true;
    std::vector<Tensor> carried;
    std::vector<ScanOutput> scan_outputs;
  };

  const ValueInfo& BodyInput(int i) const { return body_->plan->info(body_->plan->inputs()[i]); }
  // Counted as the node's, so that the condition is -1.
  const ValueInfo& BodyOutput(int i) const {
    return body_->plan->info(body_->plan->outputs()[1 + i]);
  }

  ValueInfoList FirstIterationInputs(ValueInfos in) const {
    ValueInfoList first(in.begin(), in.end());
    for (const int i : {kIteration, kCondition}) first[i] = BodyInput(i);
    return first;
  }

  // Forgets the carried sizes that an iteration changes, until one changes no more, and returns the
  // body's results then. Loops within would multiply the tries.
  std::optional<std::vector<ValueInfo>> Settle(ValueInfoList& state) const {
    for (int tries = body_->depth <= 2 ? 3 : 1; tries > 0; --tries) {
      std::vector<ValueInfo> results = body_->Infer(state);
      bool steady = true;
      for (int i = 0; i < carried_; ++i) {
        Dims& shape = state[kCarried + i].shape;
        const ValueInfo& next = results[1 + i];
        if (!next.has_rank || next.shape.size() != shape.size()) return std::nullopt;
        for (int axis = 0; axis < next.rank(); ++axis) {
          if (shape[axis].is_unknown() || shape[axis] == next.shape[axis]) continue;
          shape[axis] = Dim::Unknown(shape[axis].sources() | Dim::kData);
          steady = false;
        }
      }
      if (steady) return results;
    }
    return std::nullopt;
  }

  Dim TripCount(ValueInfos in) const {
    const bool never_stops_early =
        !in[kCondition].present() && body_->plan->outputs()[0] == body_->plan->inputs()[kCondition];
    const Dims count = in[kIteration].Elements().value_or(Dims());
    return never_stops_early && count.size() == 1 && count[0].is_size() ? count[0] : Dim::Unknown();
  }

  absl::Status Start(const Operands& inputs, int item, size_t outputs, State& state) const {
    for (const int i : {kIteration, kCondition}) {
      const Tensor* given = inputs[i].Of(item);
      if (given == nullptr) continue;
      RAGTIME_RETURN_IF_ERROR(
          CheckScalar(ValueInfo::Of(*given), i == kIteration ? "the trip count" : "the condition"));
      if (i == kIteration) {
        state.trip_count = given->IntAt(0);
      } else {
        state.going = given->IntAt(0) != 0;
      }
    }
    for (int i = 0; i < carried_; ++i) state.carried.push_back(*inputs[kCarried + i].Of(item));
    for (size_t i = carried_; i < outputs; ++i)
      state.scan_outputs.emplace_back(body_->joined[1 + i]);
    return absl::OkStatus();
  }

  absl::Status Advance(const std::vector<Ragged>& results, size_t place,
                       const BatchLayout::Item& item, Arena& arena, State& state) const {
    int64_t& iterations = *item.iterations;
    ++iterations;
    if (iterations > kMaxIterations)
      return Exhausted("it has not ended after {} iterations", kMaxIterations);
    RAGTIME_RETURN_IF_ERROR(CheckScalar(ValueInfo::Of(results[0][place]), "the condition"));
    state.going = results[0][place].IntAt(0) != 0;
    for (int i = 0; i < carried_; ++i) {
      const Tensor& next = results[1 + i][place];
      state.carried[i] = next;
      const ValueInfo& taken = BodyInput(kCarried + i);
      if (taken.has_rank && taken.rank() != next.rank())
        return Invalid("what it carries goes from {} axes to {}", taken.rank(), next.rank());
    }
    for (size_t i = 0; i < state.scan_outputs.size(); ++i) {
      RAGTIME_RETURN_IF_ERROR(
          state.scan_outputs[i].Add(results[1 + carried_ + i][place], arena, item.owner));
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<const Subplan> body_;
  const int carried_;
};

std::unique_ptr<Operator> MakeLoop(NodeReader& node) { return Make<Loop>(node); }

}  // namespace ragtime::ops
