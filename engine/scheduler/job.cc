#include "engine/scheduler/job.h"

namespace ragtime {
namespace {

int64_t RowsOf(const Request& request) {
  int64_t rows = 0;
  for (const Item& item : request.items) rows += request.model->Rows(item);
  return rows;
}

}  // namespace

Job::Job(Request request, int64_t memory_limit, Done done)
    : request_(std::move(request)),
      rows_(RowsOf(request_)),
      budget_(std::make_shared<MemoryBudget>(memory_limit)),
      done_(std::move(done)),
      results_(request_.result_count(), std::vector<Tensor>(size())),
      missing_(size()) {}

int Job::size_class() const {
  int size_class = 0;
  for (int64_t more = (rows_ - 1) / request_.model->max_rows(); more > 0; more /= 4) ++size_class;
  return size_class;
}

Clock::time_point Job::expiry() const {
  const std::optional<Clock::duration>& timeout = request_.queueing.timeout;
  return timeout ? submitted_ + *timeout : Clock::time_point::max();
}

void Job::Deliver(int item, std::vector<Tensor> results) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (answered()) return;
  for (size_t i = 0; i < results.size(); ++i) results_[i][item] = std::move(results[i]);
  if (--missing_ > 0) return;
  answered_ = true;
  Results all = std::move(results_);
  lock.Release();
  Answer(std::move(all));
}

void Job::Fail(absl::Status status) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (answered_.exchange(true)) return;
  budget_->Abandon();
  results_.clear();
  lock.Release();
  Answer(std::move(status));
}

void Job::Answer(absl::StatusOr<Results> answer) {
  const Clock::duration waited = std::min(started_.load(), Clock::now()) - submitted_;
  // The job may outlive its answer, so it lets go of the callback and of what that holds.
  const Done done = std::exchange(done_, nullptr);
  done(std::move(answer), waited);
}

}  // namespace ragtime
