#include "engine/scheduler/queue.h"

#include <algorithm>

#include "base/status.h"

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
    return Exhausted("the queue holds {} of at most {} sequences, and has no room for {} more",
                     account.queue.items(), max_items_, job->size());
  }
  const int64_t waiting = account.queue.requests(queueing.priority);
  if (waiting > 0 && waiting >= queueing.max_waiting) {
    return Exhausted("{} requests are waiting, which is the model's max_queue_size", waiting);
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
  if (ready_.empty()) return {};
  Account& account = **std::ranges::min_element(ready_, {}, &Account::used);
  return Taken(account, account.queue.Take(now));
}

Minibatch Queue::TakeFromOtherModels(const Minibatch& running, Clock::duration elapsed,
                                     Clock::time_point now) {
  const absl::MutexLock lock(&mutex_);
  const Account& own = AccountOf(running.leader());
  std::vector<Account*> behind;
  for (Account* account : ready_) {
    if (account != &own && account->used <= own.used) behind.push_back(account);
  }
  std::ranges::sort(behind, {}, &Account::used);
  for (Account* account : behind) {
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
  const Account& last =
      ready_.empty() ? account : **std::ranges::min_element(ready_, {}, &Account::used);
  virtual_time_ = std::max(virtual_time_, last.used);
  account.used = std::min(account.used, virtual_time_ + kLongestLead);
}

void Queue::Finish(const Minibatch& minibatch, const Outcome& outcome) {
  const absl::MutexLock lock(&mutex_);
  Account& account = AccountOf(minibatch.leader());
  account.queue.Finish(minibatch, outcome);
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
  Account account = {request.model, ModelQueue(request.model->max_rows(), threads_)};
  return accounts_.emplace(request.model.get(), std::move(account)).first->second;
}

void Queue::Update(Account& account) {
  const auto listed = std::ranges::find(ready_, &account);
  if (account.queue.ready() && listed == ready_.end()) {
    account.used = std::max(account.used, virtual_time_);
    ready_.push_back(&account);
  } else if (!account.queue.ready() && listed != ready_.end()) {
    ready_.erase(listed);
  }
  any_ready_ = !ready_.empty();
}

Minibatch Queue::Taken(Account& account, Minibatch minibatch) {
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
