#ifndef RAGTIME_SERVER_CORE_ADMISSION_H_
#define RAGTIME_SERVER_CORE_ADMISSION_H_

#include <cstdint>
#include <map>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/memory/pool.h"

namespace ragtime {

// Decides whether the server's queue has a place for one more request.
//
// The queue is full when it has `max_requests`, or when small requests have used up what large ones
// leave of the pool's `queue_bytes`. Large requests are not refused for their bytes: they wait in
// the pool's line. A full queue still has some places for the connections that have few requests in
// it, and beyond those for the models that have few, so one flood does not shut everyone out. The
// class is thread-safe.
class Admission {
 public:
  // Identifies a connection or a model. It is only ever compared.
  using Key = const void*;

  // Counts one request, until the ticket is destroyed.
  class Ticket {
   public:
    Ticket(Admission& admission, Key connection);
    Ticket(const Ticket&) = delete;
    ~Ticket();

    // Fails if the request would be refused whatever its model, so that its message can stay
    // unread.
    absl::Status CheckAnyModel() const;
    // Takes a place for a request whose parsed message has this size, or fails with
    // RESOURCE_EXHAUSTED.
    absl::Status Admit(Key model, int64_t bytes);

   private:
    Admission& admission_;
    const Key connection_;
    Key model_ = nullptr;
    int64_t ahead_ = 0;  // How many requests the server had when this one arrived.
  };

  Admission(int64_t max_requests, MemoryPool& memory)
      : max_requests_(max_requests), memory_(memory) {}

  int64_t requests() const;
  int64_t arrivals() const;  // All the requests so far.
  // Whether small requests are within their bytes, and this many sixteenths more.
  bool HasBytes(int extra = 0) const;
  // Whether the queue has half its requests, or small ones are near the end of their bytes.
  bool IsFillingUp() const { return requests() >= max_requests_ / 2 || !HasBytes(-2); }

 private:
  // These fail if the queue is past its limit by this many sixteenths.
  absl::Status CheckRequests(int64_t requests, int extra);
  absl::Status CheckBytes(int extra);

  const int64_t max_requests_;
  MemoryPool& memory_;
  mutable absl::Mutex mutex_;
  int64_t requests_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t arrivals_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<Key, int64_t> admitted_ ABSL_GUARDED_BY(mutex_);  // For each connection and model.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_ADMISSION_H_
