#include "engine/scheduler/queue.h"

#include <algorithm>

#include "base/busy.h"

namespace ragtime {
namespace {

// A model that gets further ahead than this is forgiven the rest, so that one long minibatch cannot
// shut it out for long.
constexpr Clock::duration kLongestLead = std::chrono::seconds(1);

// Rows say little about a Loop's time. A minibatch counts as large once it is this far overdue.
bool IsOverdue(const Minibatch& running, Clock::duration elapsed) {
  constexpr Clock::duration kLeastTime = std::chrono::milliseconds(50);
  return elapsed > std::max(kLeastTime, 4 * running.expected);
}

ModelQueue::Bounds BoundsToPreempt(const Minibatch& running, Clock::duration elapsed) {
  return {.time = std::max(running.expected, elapsed) / 2,
          .small_may_take_longer = running.size_class > 0};
}

}  // namespace

absl::Status Queue::Push(const std::shared_ptr<Job>& job) {
  const Queueing& queueing = job->request().queueing;
  const absl::MutexLock lock(&mutex_);
  Account& account = AccountOf(job->request());
  if (account.queue.items() + job->size() > max_items_) {
    return Busy("the queue holds {} of at most {} sequences, and has no room for {} more",
                account.queue.items(), max_items_, job->size());
  }
  const int64_t waiting = account.queue.requests(queueing.priority);
  if (waiting > 0 && waiting >= queueing.max_waiting) {
    return Busy("{} requests are waiting, which is the model's max_queue_size", waiting);
  }
  account.queue.Push(job);
  Update(account);
  if (queueing.timeout) {
    expiries_[{job->expiry(), job.get()}] = job;
    no_expiry_before_ = expiries_.begin()->first.first;
  }
  return absl::OkStatus();
}

void Queue::Remove(const Job& job) {
  const absl::MutexLock lock(&mutex_);
  Account& account = AccountOf(job.request());
  account.queue.Remove(job);
  Update(account);
  ForgetExpiry(job);
}

int64_t Queue::WaitingItems(const Model& model) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = accounts_.find(&model);
  return found != accounts_.end() ? found->second.queue.items() : 0;
}

Minibatch Queue::Take(Clock::time_point now) {
  if (!ready()) return {};
  const absl::MutexLock lock(&mutex_);
  return TakeFirst(ready_, now);
}

Minibatch Queue::TakeHeldBack(Clock::time_point now) {
  if (!holds_back()) return {};
  const absl::MutexLock lock(&mutex_);
  return TakeFirst(held_back_, now);
}

Minibatch Queue::TakeFirst(const Line& line, Clock::time_point now) {
  if (line.empty()) return {};
  Account& account = *line.begin()->second;
  return Taken(account, account.queue.Take(now));
}

Minibatch Queue::TakeFromOtherModels(const Minibatch& running, Clock::duration elapsed,
                                     Clock::time_point now) {
  const absl::MutexLock lock(&mutex_);
  const Account& own = AccountOf(running.leader());
  for (const auto& [used, account] : ready_) {
    if (used > own.used) break;
    if (account == &own) continue;
    Minibatch minibatch = account->queue.TakeWithin(BoundsToPreempt(running, elapsed), now);
    if (!minibatch.empty()) return Taken(*account, std::move(minibatch));
  }
  return {};
}

Minibatch Queue::TakeFromSameModel(const Minibatch& running, Clock::duration elapsed,
                                   Clock::time_point now) {
  if (running.size_class == 0 && !IsOverdue(running, elapsed)) return {};
  ModelQueue::Bounds bounds = BoundsToPreempt(running, elapsed);
  bounds.priority = running.leader().queueing.priority;
  bounds.size_class = std::max(running.size_class - 1, 0);
  const absl::MutexLock lock(&mutex_);
  Account& account = AccountOf(running.leader());
  return Taken(account, account.queue.TakeWithin(bounds, now));
}

void Queue::Charge(const Minibatch& minibatch, Clock::duration time) {
  const absl::MutexLock lock(&mutex_);
  Account& account = AccountOf(minibatch.leader());
  account.used = std::max(account.used, virtual_time_) + time;
  Update(account);
  virtual_time_ = std::max(virtual_time_, ready_.empty() ? account.used : ready_.begin()->first);
  account.used = std::min(account.used, virtual_time_ + kLongestLead);
  Update(account);
}

void Queue::Finish(const Minibatch& minibatch, const Outcome& outcome) {
  const absl::MutexLock lock(&mutex_);
  Account& account = AccountOf(minibatch.leader());
  account.queue.Finish(minibatch, outcome);
  --account.running;
  Update(account);
}

std::vector<std::shared_ptr<Job>> Queue::TakeExpired(Clock::time_point now) {
  std::vector<std::shared_ptr<Job>> expired;
  if (now < no_expiry_before_.load(std::memory_order_relaxed)) return expired;
  const absl::MutexLock lock(&mutex_);
  while (!expiries_.empty() && expiries_.begin()->first.first <= now) {
    const Job& job = *expired.emplace_back(expiries_.begin()->second);
    Account& account = AccountOf(job.request());
    account.queue.Remove(job);
    Update(account);
    ForgetExpiry(job);
  }
  return expired;
}

// An account outlasts its model's requests, since it holds the model's measured speed.
Queue::Account& Queue::AccountOf(const Request& request) {
  const auto found = accounts_.find(request.model.get());
  if (found != accounts_.end() && !found->second.model.expired()) return found->second;
  std::erase_if(accounts_, [](const auto& entry) { return entry.second.model.expired(); });
  Account account = {request.model, ModelQueue(request.model->max_rows(), threads_),
                     MostRunning(*request.model), request.decoding != nullptr};
  return accounts_.emplace(request.model.get(), std::move(account)).first->second;
}

// Sharing loops has a cost of its own, so a few threads lose less by running one minibatch each.
int Queue::MostRunning(const Model& model) const {
  constexpr int kThreadsForEach = 8;
  const Plan& plan = model.plan();
  const bool reads_memory = plan.target().device == nullptr && plan.weight_bytes() > cache_bytes_;
  return reads_memory ? std::max(threads_ / kThreadsForEach, 2) : std::numeric_limits<int>::max();
}

void Queue::Update(Account& account) {
  const bool may_start =
      account.running < account.most_running || account.queue.can_fill_minibatch();
  const bool has_work = account.queue.ready() && !(account.runs_steps && account.running > 0);
  Line* const line = !has_work ? nullptr : may_start ? &ready_ : &held_back_;
  if (line == account.line && (line == nullptr || account.place->first == account.used)) return;

  if (account.line != nullptr) account.line->erase(account.place);
  account.line = line;
  if (line != nullptr) {
    account.used = std::max(account.used, virtual_time_);
    account.place = line->emplace(account.used, &account);
  }
  any_ready_ = !ready_.empty();
  any_held_back_ = !held_back_.empty();
}

Minibatch Queue::Taken(Account& account, Minibatch minibatch) {
  if (!minibatch.empty()) ++account.running;
  Update(account);
  for (const Minibatch::Member& member : minibatch.members) ForgetExpiry(*member.job);
  return minibatch;
}

void Queue::ForgetExpiry(const Job& job) {
  if (!job.request().queueing.timeout) return;
  expiries_.erase({job.expiry(), &job});
  no_expiry_before_ = expiries_.empty() ? Clock::time_point::max() : expiries_.begin()->first.first;
}

}  // namespace ragtime
