#include "engine/scheduler/model_queue.h"

#include <algorithm>
#include <numeric>

namespace ragtime {

int64_t ModelQueue::requests(uint64_t priority) const {
  const auto found = requests_.find(priority);
  return found != requests_.end() ? found->second : 0;
}

void ModelQueue::Push(const std::shared_ptr<Job>& job) {
  Entry& entry = EntryFor(job);
  entry.items.resize(job->size());
  std::iota(entry.items.rbegin(), entry.items.rend(), 0);
  Count(entry, job->size(), job->rows());
  Enqueue(entry);
}

void ModelQueue::Remove(const Job& job) {
  const auto found = entries_.find(&job);
  if (found == entries_.end()) return;
  const uint64_t priority = job.request().queueing.priority;
  if (--requests_[priority] == 0) requests_.erase(priority);
  Count(found->second, -std::ssize(found->second.items), -found->second.rows);
  Dequeue(found->second);
  entries_.erase(found);
}

Minibatch ModelQueue::Take(Clock::time_point now) {
  const Heads heads = FindHeads(now);
  const auto next = std::ranges::find_if(heads, [&](const Entry* head) {
    return head->late == heads[0]->late && head->size_class > last_turn_;
  });
  Entry& first = next != heads.end() ? **next : *heads[0];
  last_turn_ = first.size_class;
  return Fill(first, Bounds(), now);
}

Minibatch ModelQueue::TakeWithin(const Bounds& bounds, Clock::time_point now) {
  for (Entry* head : FindHeads(now)) {
    if (RanksHighEnough(*head, bounds) && IsShortEnough(*head, bounds))
      return Fill(*head, bounds, now);
  }
  return {};
}

void ModelQueue::Finish(const Minibatch& minibatch, const Outcome& outcome) {
  Speed& speed = minibatch.rows > max_rows_ ? oversized_speed_ : usual_speed_;
  if (outcome.complete) speed.Add(minibatch.rows, outcome.thread_time);

  // A request that had to be stopped is kept apart from small ones, whatever its rows say.
  for (const auto& [job, item] : outcome.stopped) {
    if (job->answered()) continue;
    Entry& entry = EntryFor(job);
    entry.items.push_back(item);
    Count(entry, 1, NextRows(entry));
    entry.size_class = std::max(entry.size_class, Minibatch::kBulkClass);
    entry.least_time = std::max(entry.least_time, outcome.thread_time);
    Enqueue(entry);
  }

  if (!minibatch.leader().runs_alone) return;
  const auto found = entries_.find(minibatch.members[0].job.get());
  if (found != entries_.end()) Enqueue(found->second);
}

ModelQueue::Entry& ModelQueue::EntryFor(const std::shared_ptr<Job>& job) {
  const auto [found, is_new] = entries_.try_emplace(job.get());
  if (is_new) {
    found->second = {.job = job, .size_class = job->size_class()};
    ++requests_[job->request().queueing.priority];
  }
  return found->second;
}

void ModelQueue::Count(Entry& entry, int64_t items, int64_t rows) {
  entry.rows += rows;
  rows_ += rows;
  items_ += items;
}

void ModelQueue::Enqueue(Entry& entry) {
  Dequeue(entry);
  const LaneName name = {entry.job->request().queueing.priority, entry.late, entry.size_class};
  const Lanes::iterator lane = lanes_.try_emplace(name).first;
  Lane& entries = lane->second;
  // Requests arrive, and become late, in the order of their times, so the hint saves the search.
  entry.position = {lane, entries.emplace_hint(entries.end(), entry.job->submitted(), &entry)};
}

void ModelQueue::Dequeue(Entry& entry) {
  if (!entry.position) return;
  const auto [lane, place] = *std::exchange(entry.position, std::nullopt);
  lane->second.erase(place);
  if (lane->second.empty()) lanes_.erase(lane);
}

ModelQueue::Heads ModelQueue::FindHeads(Clock::time_point now) {
  Heads heads;
  auto lane = lanes_.begin();
  while (lane != lanes_.end() && lane->first.priority == lanes_.begin()->first.priority) {
    const LaneName name = lane->first;
    Entry& head = *(name.late ? lane->second.rbegin()->second : lane->second.begin()->second);
    if (!head.late && IsLate(head, now)) {
      head.late = true;
      Enqueue(head);
      lane = lanes_.lower_bound(name);
    } else {
      heads.push_back(&head);
      ++lane;
    }
  }
  return heads;
}

// Under overload, each request starts at the last moment that this allows. So the margins are wide:
// twice the computing time, and a quarter of the caller's patience for the way back.
bool ModelQueue::IsLate(const Entry& entry, Clock::time_point now) const {
  const Job& job = *entry.job;
  const Clock::time_point deadline = job.request().queueing.deadline;
  if (deadline == Clock::time_point::max() || job.started()) return false;
  const int64_t minibatch_rows = std::max(NextRows(entry), max_rows_);
  const Clock::duration one_minibatch = TimeFor(minibatch_rows);
  const int64_t more_minibatches = job.rows() / minibatch_rows / threads_;
  const auto computing = std::chrono::duration<double>(one_minibatch) * (1 + more_minibatches);
  return deadline - now < 2 * computing + (deadline - job.submitted()) / 4;
}

Minibatch ModelQueue::Fill(Entry& first, const Bounds& bounds, Clock::time_point now) {
  Minibatch minibatch = {.size_class = first.size_class};
  // A request that has been stopped once would otherwise be stopped for each new neighbour.
  const auto takes_company = [](const Entry& entry) {
    return !entry.job->request().runs_alone && entry.least_time == Clock::duration::zero();
  };
  const bool is_alone = !takes_company(first);
  const auto may_join = [&](const Entry* entry) {
    const bool neither_is_bulk =
        std::max(entry->size_class, minibatch.size_class) < Minibatch::kBulkClass;
    return takes_company(*entry) && RanksHighEnough(*entry, bounds) &&
           (neither_is_bulk || entry->size_class == minibatch.size_class);
  };
  bool has_room = MoveItems(first, minibatch, now) && !is_alone;
  while (has_room) {
    const Heads heads = FindHeads(now);
    const auto next = std::ranges::find_if(heads, may_join);
    has_room = next != heads.end() && MoveItems(**next, minibatch, now);
  }
  return minibatch;
}

bool ModelQueue::MoveItems(Entry& entry, Minibatch& minibatch, Clock::time_point now) {
  while (!entry.items.empty()) {
    const int64_t rows = NextRows(entry);
    if (!minibatch.empty() && minibatch.rows + rows > max_rows_) break;
    // The caller may have read the clock just before the job was submitted.
    entry.job->MarkStarted(std::max(now, entry.job->submitted()));
    minibatch.members.push_back({entry.job, entry.items.back()});
    minibatch.rows += rows;
    minibatch.longest = std::max(minibatch.longest, rows);
    minibatch.size_class = std::min(minibatch.size_class, entry.size_class);
    minibatch.expected = std::max({minibatch.expected, entry.least_time, TimeFor(minibatch.rows)});
    entry.items.pop_back();
    Count(entry, -1, -rows);
  }

  if (entry.items.empty()) {
    Remove(*entry.job);
    return true;
  }
  if (entry.late && entry.job->started()) {  // A request that has started is finished first.
    entry.late = false;
    Enqueue(entry);
  }
  if (entry.job->request().runs_alone) Dequeue(entry);
  return false;
}

bool ModelQueue::IsShortEnough(const Entry& entry, const Bounds& bounds) const {
  if (entry.size_class == 0 && bounds.small_may_take_longer) return true;
  // This supposes that all the waiting items are like the next one.
  const int64_t each = NextRows(entry);
  const int64_t rows = each * std::clamp<int64_t>(max_rows_ / each, 1, items_);
  return std::max(entry.least_time, TimeFor(rows)) <= bounds.time;
}

bool ModelQueue::RanksHighEnough(const Entry& entry, const Bounds& bounds) {
  return entry.job->request().queueing.priority <= bounds.priority &&
         entry.size_class <= bounds.size_class;
}

int64_t ModelQueue::NextRows(const Entry& entry) {
  const Request& request = entry.job->request();
  return request.model->Rows(request.items[entry.items.back()]);
}

Clock::duration ModelQueue::TimeFor(int64_t rows) const {
  const Clock::duration usual = usual_speed_.TimeFor(rows);
  const Clock::duration oversized = oversized_speed_.TimeFor(rows);
  return rows > max_rows_ && oversized > Clock::duration::zero() ? oversized : usual;
}

}  // namespace ragtime
