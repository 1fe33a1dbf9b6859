#ifndef RAGTIME_SERVER_LOG_QUEUE_H_
#define RAGTIME_SERVER_LOG_QUEUE_H_

#include <spdlog/details/log_msg_buffer.h>
#include <spdlog/sinks/sink.h>

#include <deque>
#include <memory>

#include "absl/synchronization/mutex.h"

namespace ragtime {

// A sink that never waits for the log's reader. One thread passes its events on to another sink. If
// the reader falls too far behind, events are dropped, and a warning later says how many.
//
// spdlog's own asynchronous logger bounds events and not bytes, and cannot stop while its sink is
// blocked.
class LogQueue final : public spdlog::sinks::sink {
 public:
  explicit LogQueue(std::shared_ptr<spdlog::sinks::sink> target) : target_(std::move(target)) {}

  // The body of the thread that writes. It never returns.
  [[noreturn]] void WriteForever();
  // Returns whether all that was queued has been written, within this time.
  bool AwaitWritten(absl::Duration timeout);

  void log(const spdlog::details::log_msg& event) override;
  void flush() override {}
  void set_pattern(const std::string& pattern) override { target_->set_pattern(pattern); }
  void set_formatter(std::unique_ptr<spdlog::formatter> formatter) override {
    target_->set_formatter(std::move(formatter));
  }

 private:
  bool HasEvents() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return !events_.empty(); }
  bool IsWritten() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return unwritten_bytes_ == 0; }
  void Push(const spdlog::details::log_msg& event) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<spdlog::sinks::sink> target_;
  absl::Mutex mutex_;
  std::deque<spdlog::details::log_msg_buffer> events_ ABSL_GUARDED_BY(mutex_);
  size_t unwritten_bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // Those being written count too.
  int64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_LOG_QUEUE_H_
