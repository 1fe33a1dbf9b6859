#include "server/log_queue.h"

#include "base/status.h"

namespace ragtime {
namespace {

constexpr size_t kMaxUnwrittenBytes = 2 << 20;

size_t BytesOf(const spdlog::details::log_msg& event) {
  return sizeof(spdlog::details::log_msg_buffer) + event.payload.size();
}

}  // namespace

void LogQueue::log(const spdlog::details::log_msg& event) {
  const absl::MutexLock lock(&mutex_);
  if (unwritten_bytes_ >= kMaxUnwrittenBytes) {
    ++dropped_;
    return;
  }
  Push(event);
}

void LogQueue::Push(const spdlog::details::log_msg& event) {
  unwritten_bytes_ += BytesOf(event);
  events_.emplace_back(event);
}

void LogQueue::WriteForever() {
  while (true) {
    std::deque<spdlog::details::log_msg_buffer> taken;
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(this, &LogQueue::HasEvents));
      taken.swap(events_);
    }
    size_t written = 0;
    for (const spdlog::details::log_msg& event : taken) {
      target_->log(event);
      written += BytesOf(event);
    }

    const absl::MutexLock lock(&mutex_);
    unwritten_bytes_ -= written;
    if (dropped_ == 0) continue;
    const std::string warning =
        fmt::format("{} lines of the log were dropped, because nothing was reading it", dropped_);
    Push({/*logger_name=*/"", spdlog::level::warn, warning});
    dropped_ = 0;
  }
}

bool LogQueue::AwaitWritten(absl::Duration timeout) {
  const absl::MutexLock lock(&mutex_);
  return mutex_.AwaitWithTimeout(absl::Condition(this, &LogQueue::IsWritten), timeout);
}

}  // namespace ragtime
