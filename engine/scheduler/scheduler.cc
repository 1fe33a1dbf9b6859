#include "engine/scheduler/scheduler.h"

#include <vector>

#include "engine/model/items.h"
#include "engine/scheduler/preemption.h"
#include "engine/tensor/nans.h"

namespace ragtime {
namespace {

BatchLayout LayoutOf(const Minibatch& minibatch) {
  std::vector<BatchLayout::Item> items;
  for (const auto& [job, item] : minibatch.members) {
    items.push_back({job->budget(), job->request().of_sequences ? SequenceName(item) : ""});
  }
  return BatchLayout(std::move(items));
}

// A bulk request keeps a sixteenth of its thread's time, and an item that is over the budget in
// rows keeps half. An ordinary minibatch is short, and is never preempted.
int YieldRatioOf(const Minibatch& minibatch) {
  if (minibatch.is_bulk()) return 15;
  if (minibatch.rows > minibatch.model().max_rows()) return 1;
  return 0;
}

}  // namespace

Scheduler::Scheduler(Options options)
    : options_(options),
      queue_(options_.max_waiting_items),
      pool_(options_.threads, options_.arena_bytes, [this](ThreadPool::Worker& worker) {
        DropExpired(Clock::now());
        return Execute(queue_.Take(), worker);
      }) {}

std::shared_ptr<Job> Scheduler::Submit(Request request, Done done) {
  auto job = std::make_shared<Job>(std::move(request), options_.max_request_bytes, std::move(done));
  if (absl::Status status = queue_.Push(job); !status.ok()) {
    job->Fail(std::move(status));
  } else {
    pool_.Wake();
  }
  return job;
}

void Scheduler::Cancel(Job& job, absl::Status reason) {
  queue_.Remove(job);
  job.Fail(std::move(reason));
}

void Scheduler::DropExpired(Clock::time_point now) {
  for (const std::shared_ptr<Job>& job : queue_.TakeExpired(now)) {
    job->Fail(absl::DeadlineExceededError("the request's timeout expired while it waited"));
  }
}

bool Scheduler::Execute(const Minibatch& minibatch, ThreadPool::Worker& worker) {
  if (minibatch.members.empty()) return false;
  BatchLayout layout = LayoutOf(minibatch);
  Arena arena = worker.arena().ChargingHeapTo(minibatch.leader().heap_budget);
  Run run(minibatch.model().plan(), layout, arena, [&](int i, int input) -> const Tensor& {
    return minibatch.members[i].job->request().items[minibatch.members[i].item][input];
  });

  Preemption preemption(YieldRatioOf(minibatch));
  std::vector<Clock::duration> times;
  ShareFailures(minibatch, layout);
  while (!run.done()) {
    const Clock::time_point start = Clock::now();
    run.Step(worker);
    const Clock::time_point end = Clock::now();
    times.push_back(end - start);
    DropExpired(end);

    // If no other thread is free to take what waits, it runs here, on top of this call. Only
    // ordinary minibatches preempt, and they never yield, so the recursion is one call deep.
    preemption.Pause(start, end);
    while (preemption.MayYield(Clock::now()) && pool_.idle() == 0) {
      const Minibatch waiting = queue_.TakeAheadOf(minibatch);
      if (waiting.members.empty()) break;
      Execute(waiting, worker);
    }
    preemption.Resume(Clock::now());

    ShareFailures(minibatch, layout);
  }

  if (minibatch.leader().observer) minibatch.leader().observer(minibatch, times);
  for (int i = 0; i < layout.size(); ++i) {
    if (layout.live(i)) Deliver(minibatch.members[i], run, i);
  }
  return true;
}

void Scheduler::ShareFailures(const Minibatch& minibatch, BatchLayout& layout) {
  for (int i = 0; i < layout.size(); ++i) {
    Job& job = *minibatch.members[i].job;
    if (!layout.live(i) && !job.answered()) Cancel(job, layout.status(i));
    if (layout.live(i) && job.answered()) layout.Fail(i, absl::CancelledError());
  }
}

// A request that may wait for other items gets copies, so that it does not hold on to the arena.
void Scheduler::Deliver(const Minibatch::Member& member, const Run& run, int item) {
  const Request& request = member.job->request();
  Arena heap = Arena().ChargingHeapTo(request.heap_budget);
  std::vector<Tensor> results;
  for (const auto& [output, reduction] : request.outputs) {
    const TensorSpec& spec = request.model->signature().outputs[output];
    const Tensor& computed = run.output(item, output);
    absl::StatusOr<Tensor> result = request.of_sequences ? spec.AsSequence(computed) : computed;
    if (member.job->size() > 1 || reduction.kind != Reduction::kNone || reduction.normalize) {
      RealSteps real;
      if (!request.masks.empty())
        real = request.masks[member.item].OfOutput(output, result->shape());
      result = reduction.Apply(spec, *result, real, heap, member.job->budget());
    }
    if (result.ok()) result = WithPlainNans(*std::move(result), heap, member.job->budget());
    if (!result.ok()) return Cancel(*member.job, result.status());
    results.push_back(*std::move(result));
  }
  member.job->Deliver(member.item, std::move(results));
}

}  // namespace ragtime
