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
  items_ += job->size();
  const Model* model = job->request().model.get();
  const auto found = std::ranges::find(lanes_, model, &Lane::model);
  Lane& lane = found != lanes_.end() ? *found : lanes_.emplace_back(Lane{model});
  lane.jobs.push_back({std::move(job)});
  return absl::OkStatus();
}

void Queue::Remove(const Job& job) {
  const absl::MutexLock lock(&mutex_);
  const auto lane = std::ranges::find(lanes_, job.request().model.get(), &Lane::model);
  if (lane == lanes_.end()) return;
  const auto found =
      std::ranges::find(lane->jobs, &job, [](const Waiting& waiting) { return waiting.job.get(); });
  if (found == lane->jobs.end()) return;
  items_ -= job.size() - found->next;
  lane->jobs.erase(found);
  if (lane->jobs.empty()) lanes_.erase(lane);
}

Minibatch Queue::Take(bool within_budget) {
  const absl::MutexLock lock(&mutex_);
  for (size_t turns = lanes_.size(); turns > 0; --turns) {
    Minibatch minibatch = TakeFrom(lanes_.front(), within_budget);
    if (!lanes_.front().jobs.empty()) lanes_.push_back(std::move(lanes_.front()));
    lanes_.pop_front();
    if (!minibatch.members.empty()) return minibatch;
  }
  return {};
}

Minibatch Queue::TakeFrom(Lane& lane, bool within_budget) {
  const int64_t budget = lane.model->max_rows();
  Minibatch minibatch;
  std::vector<Waiting> passed_over;
  while (!lane.jobs.empty()) {
    Waiting& first = lane.jobs.front();
    const int64_t rows = lane.model->Rows(first.job->request().items[first.next]);
    if (within_budget && rows > budget) {
      passed_over.push_back(std::move(first));
    } else if (minibatch.members.empty() || minibatch.rows + rows <= budget) {
      minibatch.members.push_back({first.job, first.next++});
      minibatch.rows += rows;
      --items_;
      if (first.next < first.job->size()) lane.jobs.push_back(std::move(first));
    } else {
      break;
    }
    lane.jobs.pop_front();
  }
  lane.jobs.insert(lane.jobs.begin(), passed_over.begin(), passed_over.end());
  return minibatch;
}

}  // namespace ragtime
