#include "engine/scheduler/queue.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {

absl::Status Queue::Push(std::shared_ptr<Job> job) {
  const absl::MutexLock lock(&mutex_);
  if (items_ + job->size() > max_items_) {
    return Exhausted("the queue holds {} of at most {} sequences, and has no room for {} more",
                     items_, max_items_, job->size());
  }
  const Request& request = job->request();
  const auto found = std::ranges::find(lanes_, request.model.get(), &ModelQueue::model);
  ModelQueue& lane =
      found != lanes_.end() ? *found : lanes_.emplace_back(ModelQueue{request.model.get()});
  PriorityLevel& line = lane.lines[request.queueing.priority];
  if (!line.empty() && std::ssize(line) >= request.queueing.max_waiting) {
    return Exhausted("{} requests are waiting, which is the model's max_queue_size", line.size());
  }
  Count(*job, job->size());
  no_deadline_before_ = std::min(no_deadline_before_.load(), job->deadline());
  line.push_back({std::move(job)});
  return absl::OkStatus();
}

void Queue::Remove(const Job& job) {
  const absl::MutexLock lock(&mutex_);
  const auto lane = std::ranges::find(lanes_, job.request().model.get(), &ModelQueue::model);
  if (lane == lanes_.end()) return;
  std::erase_if(lane->lines[job.request().queueing.priority], [&](const Waiting& waiting) {
    if (waiting.job.get() == &job) Count(job, -waiting.items());
    return waiting.job.get() == &job;
  });
  Prune();
}

Minibatch Queue::Take() { return TakeTurn(nullptr); }

Minibatch Queue::TakeAheadOf(const Minibatch& running) {
  return ordinary_items_.load(std::memory_order_relaxed) > 0 ? TakeTurn(&running) : Minibatch();
}

Minibatch Queue::TakeTurn(const Minibatch* running) {
  const absl::MutexLock lock(&mutex_);
  Minibatch minibatch;
  for (size_t turns = lanes_.size(); turns > 0 && minibatch.members.empty(); --turns) {
    for (auto& [priority, line] : lanes_.front().lines) {
      const bool outranked = running != nullptr && lanes_.front().model == &running->model() &&
                             priority > running->leader().queueing.priority;
      if (outranked || !Fill(minibatch, line, running != nullptr)) break;
    }
    std::rotate(lanes_.begin(), lanes_.begin() + 1, lanes_.end());
  }
  Prune();
  return minibatch;
}

bool Queue::Fill(Minibatch& minibatch, PriorityLevel& line, bool overtakes) {
  std::vector<Waiting> passed_over;
  while (!line.empty()) {
    Waiting& first = line.front();
    const Request& request = first.job->request();
    const int64_t budget = request.model->max_rows();
    const int64_t rows = request.model->Rows(request.items[first.next]);
    const bool is_bulk = first.job->is_bulk();
    if (overtakes ? is_bulk || rows > budget
                  : !minibatch.members.empty() && is_bulk != minibatch.is_bulk()) {
      passed_over.push_back(std::move(first));
    } else if (minibatch.members.empty() || minibatch.rows + rows <= budget) {
      if (first.next == 0) first.job->MarkStarted();
      minibatch.members.push_back({first.job, first.next++});
      minibatch.rows += rows;
      minibatch.longest = std::max(minibatch.longest, rows);
      Count(*first.job, -1);
      if (first.items() > 0) line.push_back(std::move(first));
    } else {
      break;
    }
    line.pop_front();
  }
  const bool ran_dry = line.empty();
  line.insert(line.begin(), passed_over.begin(), passed_over.end());
  return ran_dry;
}

std::vector<std::shared_ptr<Job>> Queue::TakeExpired(Clock::time_point now) {
  std::vector<std::shared_ptr<Job>> expired;
  if (now < no_deadline_before_.load(std::memory_order_relaxed)) return expired;
  const absl::MutexLock lock(&mutex_);
  Clock::time_point earliest = Clock::time_point::max();
  const auto take = [&](const Waiting& waiting) {
    if (waiting.next > 0) return false;
    if (waiting.job->deadline() > now) {
      earliest = std::min(earliest, waiting.job->deadline());
      return false;
    }
    Count(*waiting.job, -waiting.items());
    expired.push_back(waiting.job);
    return true;
  };
  for (ModelQueue& lane : lanes_) {
    for (auto& [priority, line] : lane.lines) std::erase_if(line, take);
  }
  no_deadline_before_ = earliest;
  Prune();
  return expired;
}

int64_t Queue::WaitingItems(const Model& model) const {
  const absl::MutexLock lock(&mutex_);
  const auto lane = std::ranges::find(lanes_, &model, &ModelQueue::model);
  if (lane == lanes_.end()) return 0;
  int64_t items = 0;
  for (const auto& [priority, line] : lane->lines) {
    for (const Waiting& waiting : line) items += waiting.items();
  }
  return items;
}

void Queue::Count(const Job& job, int64_t items) {
  items_ += items;
  if (!job.is_bulk()) ordinary_items_ += items;
}

void Queue::Prune() {
  for (ModelQueue& lane : lanes_) {
    std::erase_if(lane.lines, [](const auto& entry) { return entry.second.empty(); });
  }
  std::erase_if(lanes_, [](const ModelQueue& lane) { return lane.lines.empty(); });
}

}  // namespace ragtime
