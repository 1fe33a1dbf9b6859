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
  const auto found = std::ranges::find(model_queues_, request.model.get(), &ModelQueue::model);
  ModelQueue& model_queue = found != model_queues_.end()
                                ? *found
                                : model_queues_.emplace_back(ModelQueue{request.model.get()});
  PriorityLevel& level = model_queue.levels[request.queueing.priority];
  if (!level.empty() && std::ssize(level) >= request.queueing.max_waiting) {
    return Exhausted("{} requests are waiting, which is the model's max_queue_size", level.size());
  }
  Count(*job, job->size());
  no_deadline_before_ = std::min(no_deadline_before_.load(), job->deadline());
  level.push_back({std::move(job)});
  return absl::OkStatus();
}

void Queue::Remove(const Job& job) {
  const absl::MutexLock lock(&mutex_);
  const auto model_queue =
      std::ranges::find(model_queues_, job.request().model.get(), &ModelQueue::model);
  if (model_queue == model_queues_.end()) return;
  std::erase_if(model_queue->levels[job.request().queueing.priority], [&](const Waiting& waiting) {
    if (waiting.job.get() == &job) Count(job, -waiting.items());
    return waiting.job.get() == &job;
  });
  Prune();
}

Minibatch Queue::Take() { return TakeFromNextModel(nullptr); }

Minibatch Queue::TakeAheadOf(const Minibatch& running) {
  return ordinary_items_.load(std::memory_order_relaxed) > 0 ? TakeFromNextModel(&running)
                                                             : Minibatch();
}

Minibatch Queue::TakeFromNextModel(const Minibatch* running) {
  const absl::MutexLock lock(&mutex_);
  Minibatch minibatch;
  const bool preempts = running != nullptr;
  for (size_t tried = 0; tried < model_queues_.size() && minibatch.members.empty(); ++tried) {
    ModelQueue& model_queue = model_queues_.front();
    for (auto& [priority, level] : model_queue.levels) {
      const bool outranked = preempts && model_queue.model == &running->model() &&
                             priority > running->leader().queueing.priority;
      if (outranked) break;
      const bool has_room = Fill(minibatch, level, preempts);
      if (!has_room) break;
    }
    std::rotate(model_queues_.begin(), model_queues_.begin() + 1, model_queues_.end());
  }
  Prune();
  return minibatch;
}

bool Queue::Fill(Minibatch& minibatch, PriorityLevel& level, bool preempts) {
  std::vector<Waiting> passed_over;
  while (!level.empty()) {
    Waiting& first = level.front();
    const Request& request = first.job->request();
    const int64_t budget = request.model->max_rows();
    const int64_t rows = request.model->Rows(request.items[first.next]);
    const bool is_bulk = first.job->is_bulk();
    const bool may_preempt = !is_bulk && rows <= budget;
    const bool may_share = minibatch.members.empty() || is_bulk == minibatch.is_bulk();
    const bool eligible = preempts ? may_preempt : may_share;
    if (!eligible) {
      passed_over.push_back(std::move(first));
    } else if (minibatch.members.empty() || minibatch.rows + rows <= budget) {
      if (first.next == 0) first.job->MarkStarted();
      minibatch.members.push_back({first.job, first.next++});
      minibatch.rows += rows;
      minibatch.longest = std::max(minibatch.longest, rows);
      Count(*first.job, -1);
      if (first.items() > 0) level.push_back(std::move(first));
    } else {
      break;
    }
    level.pop_front();
  }
  const bool ran_dry = level.empty();
  level.insert(level.begin(), passed_over.begin(), passed_over.end());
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
  for (ModelQueue& model_queue : model_queues_) {
    for (auto& [priority, level] : model_queue.levels) std::erase_if(level, take);
  }
  no_deadline_before_ = earliest;
  Prune();
  return expired;
}

int64_t Queue::WaitingItems(const Model& model) const {
  const absl::MutexLock lock(&mutex_);
  const auto model_queue = std::ranges::find(model_queues_, &model, &ModelQueue::model);
  if (model_queue == model_queues_.end()) return 0;
  int64_t items = 0;
  for (const auto& [priority, level] : model_queue->levels) {
    for (const Waiting& waiting : level) items += waiting.items();
  }
  return items;
}

void Queue::Count(const Job& job, int64_t items) {
  items_ += items;
  if (!job.is_bulk()) ordinary_items_ += items;
}

void Queue::Prune() {
  for (ModelQueue& model_queue : model_queues_) {
    std::erase_if(model_queue.levels, [](const auto& entry) { return entry.second.empty(); });
  }
  std::erase_if(model_queues_,
                [](const ModelQueue& model_queue) { return model_queue.levels.empty(); });
}

}  // namespace ragtime
