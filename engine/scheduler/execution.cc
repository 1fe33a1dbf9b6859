#include "engine/scheduler/execution.h"

#include <algorithm>

#include "engine/executor/stragglers.h"
#include "engine/inspect/profile.h"
#include "engine/model/items.h"
#include "engine/model/needs.h"
#include "engine/tensor/nans.h"

namespace ragtime {
namespace {

// A pause takes the queue's lock, so most checkpoints skip it.
constexpr Clock::duration kTimeBetweenPauses = std::chrono::milliseconds(1);
// This bounds the stack, and the number of minibatches whose tensors one thread holds.
constexpr int kMostPaused = 3;

// A minibatch that preempts another is stopped after this long, or after this many times as long as
// expected if that is more.
constexpr Clock::duration kLeastOverrun = std::chrono::milliseconds(100);
constexpr int kOverrunRatio = 4;

// Other models get their share of the time, but a paused minibatch keeps at least a sixteenth of
// its thread. Against its own model it keeps half, unless it is one of many in a bulk request.
constexpr int kMostYieldRatio = 15;

int SameModelYieldRatio(const Minibatch& minibatch) {
  const bool is_bulk =
      minibatch.size_class >= Minibatch::kBulkClass && minibatch.leader().items.size() > 1;
  return is_bulk ? kMostYieldRatio : 1;
}

std::unique_ptr<StepTimer> StartTimer(const Minibatch& minibatch) {
  Profile* const profile = minibatch.leader().profile.get();
  if (profile == nullptr) return nullptr;
  return std::make_unique<StepTimer>(std::bind_front(&Profile::Add, profile),
                                     std::ssize(minibatch.members), minibatch.rows);
}

Needs NeedsOf(const Minibatch::Member& member) {
  const Request& request = member.job->request();
  const ItemMasks* masks = request.masks.empty() ? nullptr : &request.masks[member.item];
  Needs needs = NeedsOf(*request.model, request.outputs, masks);
  if (request.returns_state) {
    std::fill(needs.begin() + request.model->signature().outputs.size(), needs.end(),
              Need{Need::kEverything});
  }
  return needs;
}

RealSteps RealStepsOf(const Minibatch::Member& member, int output, const Shape& shape, Need need) {
  const Request& request = member.job->request();
  if (request.masks.empty()) return {};
  RealSteps real = request.masks[member.item].OfOutput(output, shape);
  // A row that has been computed alone is a real step, whatever its place now.
  const int axis = need.row.axis;
  if (need.kind == Need::kOneRow && axis < std::ssize(shape) && shape[axis] == 1)
    real[axis].clear();
  return real;
}

}  // namespace

void FailExpired(Queue& queue, Clock::time_point now) {
  for (const std::shared_ptr<Job>& job : queue.TakeExpired(now)) {
    job->Fail(absl::DeadlineExceededError("the request's timeout expired while it waited"));
  }
}

void WakeIfWaiting(const Queue& queue, ThreadPool& pool) {
  if (queue.ready()) pool.Wake();
  if (queue.holds_back()) pool.WakeSpare();
}

Execution::Execution(Minibatch minibatch, Queue& queue, ThreadPool::Worker& worker, int depth)
    : minibatch_(std::move(minibatch)),
      queue_(queue),
      worker_(worker),
      depth_(depth),
      by_other_models_(kMostYieldRatio),
      by_same_model_(SameModelYieldRatio(minibatch_)),
      next_pause_(minibatch_.size_class > 0 ? resumed_at_ : resumed_at_ + kTimeBetweenPauses) {}

void Execution::RunToEnd() {
  // Each thread that finds work wakes one more, for as long as there is work left.
  WakeIfWaiting(queue_, worker_.pool());

  timer_ = StartTimer(minibatch_);
  Stragglers stragglers(resumed_at_);
  BatchLayout layout;
  for (const auto& [job, item] : minibatch_.members) {
    stragglers.Watch(job->budget().get());
    layout.Add({.owner = job->budget(),
                .name = job->request().of_sequences ? SequenceName(item) : "",
                .stragglers = &stragglers,
                .timer = timer_.get(),
                .decoding = job->request().decoding.get()});
  }
  Compute(layout);
  // The tensors have been freed by now, so a request that ran out of memory can try again at once.
  ReportFailures(layout);
  timer_.reset();

  ChargeTime(Clock::now());
  Outcome outcome = {.thread_time = thread_time_};
  for (int i = 0; i < layout.size(); ++i) {
    outcome.complete &= layout.live(i);
    if (absl::IsAborted(layout.status(i))) outcome.stopped.push_back(minibatch_.members[i]);
  }
  queue_.Finish(minibatch_, outcome);
  // Finish may have put items back, and this thread is about to resume a paused minibatch.
  if (depth_ > 0) WakeIfWaiting(queue_, worker_.pool());
}

void Execution::Compute(BatchLayout& layout) {
  FailStoppedItems(layout, *this);
  Arena arena = worker_.arena().ChargingHeapTo(minibatch_.leader().heap_budget);
  std::shared_ptr<SpareBuffers> spares = arena.KeepSpares();
  const auto input_of = [&](int i, int input) -> const Tensor& {
    const auto& [job, item] = minibatch_.members[i];
    return minibatch_.model().InputOf(job->request().items[item], input);
  };
  std::vector<Needs> needs(layout.size());
  for (int i = 0; i < layout.size(); ++i) needs[i] = NeedsOf(minibatch_.members[i]);
  Run run(minibatch_.model().plan(), layout, arena, input_of, needs);

  std::vector<Clock::duration> times;
  while (!run.done()) {
    const Clock::duration start = Elapsed(Clock::now());
    run.Step(*this);
    times.push_back(Elapsed(Clock::now()) - start);
    if (run.done()) break;
    ReportFailures(layout);
    Pause();
    FailStoppedItems(layout, *this);
  }
  spares.reset();  // The replies may need the memory.

  if (minibatch_.leader().observer) minibatch_.leader().observer(minibatch_, times);
  for (int i = 0; i < layout.size(); ++i) {
    if (layout.live(i) && !layout.item(i).abandoned()) Deliver(minibatch_.members[i], run, i);
  }
  for (const auto& [job, item] : minibatch_.members) {
    if (job->answered() && job->request().after_answers) job->request().after_answers();
  }
}

// A request that may wait for other items gets copies, so that it does not hold on to the arena.
void Execution::Deliver(const Minibatch::Member& member, const Run& run, int item) {
  const Request& request = member.job->request();
  Arena heap = Arena().ChargingHeapTo(request.heap_budget);
  std::vector<Tensor> results;
  for (const auto& [output, reduction, is_sent] : request.outputs) {
    const TensorSpec& spec = request.model->signature().outputs[output];
    const Tensor& computed = run.output(item, output);
    absl::StatusOr<Tensor> result = request.of_sequences ? spec.AsSequence(computed) : computed;
    if (member.job->size() > 1 || !reduction.changes_nothing()) {
      const RealSteps real = RealStepsOf(member, output, result->shape(), run.need(item, output));
      result = reduction.Apply(spec, *result, real, heap, member.job->budget());
    }
    if (result.ok()) result = WithPlainNans(*std::move(result), heap, member.job->budget());
    if (!result.ok()) return Fail(*member.job, result.status());
    results.push_back(*std::move(result));
  }
  int next_state = static_cast<int>(request.model->signature().outputs.size());
  while (results.size() < request.result_count()) results.push_back(run.output(item, next_state++));
  member.job->Deliver(member.item, std::move(results));
}

void Execution::ReportFailures(const BatchLayout& layout) {
  for (int i = 0; i < layout.size(); ++i) {
    if (layout.live(i) || absl::IsAborted(layout.status(i))) continue;
    Fail(*minibatch_.members[i].job, layout.status(i));
  }
}

void Execution::Fail(Job& job, absl::Status status) {
  if (job.answered()) return;
  queue_.Remove(job);
  job.Fail(std::move(status));
}

// A paused minibatch may be in the middle of a shared loop, and a thread can share only one.
int Execution::width() const { return depth_ == 0 ? worker_.width() : 1; }

void Execution::RunParts(const Split& split, Part body) {
  if (depth_ > 0 || split.threads == 1) return Parallel::RunParts(split, body);
  const auto timed = [&](int thread, int64_t part) { return timer_->RunPart(body, thread, part); };
  worker_.Share(split, timer_ != nullptr ? Part(timed) : body, [this] { Pause(); });
}

void Execution::Pause() {
  if (std::this_thread::get_id() != thread_ || stopped_) return;
  const Clock::time_point now = Clock::now();
  if (now < next_pause_) return;
  const Clock::duration ran = ChargeTime(now);
  if (depth_ > 0 && elapsed_ > std::max(kLeastOverrun, kOverrunRatio * minibatch_.expected)) {
    stopped_ = true;
    return;
  }
  FailExpired(queue_, now);
  if (depth_ < kMostPaused) {
    Yield(&Queue::TakeFromOtherModels, by_other_models_, ran);
    Yield(&Queue::TakeFromSameModel, by_same_model_, ran);
  }
  resumed_at_ = Clock::now();
  if (timer_ != nullptr) timer_->Exclude(resumed_at_ - now);
  next_pause_ = resumed_at_ + kTimeBetweenPauses;
}

Clock::duration Execution::ChargeTime(Clock::time_point now) {
  const Clock::duration ran = now - resumed_at_;
  const Clock::duration helped = depth_ == 0 ? worker_.TakeHelpersTime() : Clock::duration::zero();
  resumed_at_ = now;
  elapsed_ += ran;
  thread_time_ += ran + helped;
  queue_.Charge(minibatch_, ran + helped);
  return ran;
}

void Execution::Yield(TakeFunction take, Preemption& preemption, Clock::duration ran) {
  Clock::time_point now = Clock::now();
  preemption.Pause(now - ran, now);
  while (preemption.MayYield(now) && (queue_.ready() || queue_.holds_back())) {
    Minibatch shorter = (queue_.*take)(minibatch_, elapsed_, now);
    if (shorter.empty()) break;
    Execution(std::move(shorter), queue_, worker_, depth_ + 1).RunToEnd();
    now = Clock::now();
  }
  preemption.Resume(now);
}

}  // namespace ragtime
