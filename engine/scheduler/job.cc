#include "engine/scheduler/job.h"

namespace ragtime {
namespace {

bool IsBulk(const Request& request) {
  constexpr int64_t kMinibatches = 4;
  int64_t rows = 0;
  for (const Item& item : request.items) rows += request.model->Rows(item);
  return request.items.size() > 1 && rows / kMinibatches > request.model->max_rows();
}

}  // namespace

Job::Job(Request request, int64_t memory_limit, Done done)
    : request_(std::move(request)),
      is_bulk_(IsBulk(request_)),
      budget_(std::make_shared<MemoryBudget>(memory_limit)),
      done_(std::move(done)),
      results_(request_.outputs.size(), std::vector<Tensor>(size())),
      missing_(size()) {}

Clock::time_point Job::deadline() const {
  const std::optional<Clock::duration>& timeout = request_.queueing.timeout;
  return timeout ? submitted_ + *timeout : Clock::time_point::max();
}

void Job::Deliver(int item, std::vector<Tensor> results) {
  for (size_t i = 0; i < results.size(); ++i) results_[i][item] = std::move(results[i]);
  if (--missing_ == 0) Answer(std::move(results_));
}

void Job::Answer(absl::StatusOr<Results> answer) {
  const bool already_answered = answered_.exchange(true);
  if (already_answered) return;
  const Clock::duration waited = std::min(started_.load(), Clock::now()) - submitted_;
  // The job may outlive its answer, so it lets go of the callback and of what that holds.
  const Done done = std::exchange(done_, nullptr);
  done(std::move(answer), waited);
}

}  // namespace ragtime
