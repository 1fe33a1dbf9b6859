#include "engine/executor/step_timer.h"

#include <utility>

namespace ragtime {
namespace {

// A Loop may make millions of calls. This many take about 100 KB.
constexpr size_t kMostCallsHeld = 1024;

}  // namespace

StepTimer::StepTimer(Sink sink, int64_t items, int64_t rows) : sink_(std::move(sink)) {
  Open({.items = items, .rows = rows});
}

StepTimer::~StepTimer() { End(); }

void StepTimer::Begin(const Plan::Step& step, int64_t items) {
  open_.back().call.helped += Clock::duration(helped_.exchange(0));
  Open({.step = &step, .items = items});
}

void StepTimer::Open(const StepCall& call) {
  open_.push_back({.call = call, .excluded_before = excluded_});
  open_.back().call.start = Clock::now();
}

void StepTimer::End() {
  const Clock::time_point now = Clock::now();
  const OpenCall& innermost = open_.back();
  StepCall call = innermost.call;
  call.end = now;
  call.total = now - call.start - (excluded_ - innermost.excluded_before);
  call.own = call.total - innermost.in_inner_calls;
  call.helped += Clock::duration(helped_.exchange(0));
  open_.pop_back();
  if (!open_.empty()) open_.back().in_inner_calls += call.total;

  ended_.push_back(call);
  if (open_.empty() || ended_.size() == kMostCallsHeld) {
    sink_(ended_);
    ended_.clear();
  }
  Exclude(Clock::now() - now);
}

void StepTimer::Count(const BatchLayout& layout, const Operands& inputs, const Outputs& outputs) {
  const Clock::time_point start = Clock::now();
  StepCall& call = open_.back().call;
  for (const int item : layout.LiveItems()) {
    TensorList results;
    for (const Ragged& output : outputs) results.push_back(&output[item]);
    if (results[0]->size() == 0) continue;
    const KernelInfo info =
        call.step->kernel->Describe(InfosOf(TensorsOf(inputs, item)), InfosOf(results));
    call.kernel = info.kernel;
    // Most operators count none, and need not be asked about each item.
    if (info.multiply_adds == 0) break;
    call.multiply_adds += static_cast<double>(info.multiply_adds.number());
  }
  Exclude(Clock::now() - start);
}

bool StepTimer::RunPart(Parallel::Part body, int thread, int64_t part) {
  if (std::this_thread::get_id() == thread_) return body(thread, part);
  const Clock::time_point start = Clock::now();
  const bool goes_on = body(thread, part);
  helped_ += (Clock::now() - start).count();
  return goes_on;
}

}  // namespace ragtime
