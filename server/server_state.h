#ifndef RAGTIME_SERVER_SERVER_STATE_H_
#define RAGTIME_SERVER_SERVER_STATE_H_

#include <algorithm>

#include "engine/scheduler/scheduler.h"
#include "server/core/admission.h"
#include "server/core/auth.h"
#include "server/core/metrics.h"
#include "server/limits.h"
#include "server/repository/repository.h"
#include "server/task_queue.h"

namespace ragtime {

// The state that all calls share. Each member is thread-safe.
struct ServerState {
  ServerState(const Limits& limits, int threads, Authenticator authenticator)
      : limits(limits),
        authenticator(std::move(authenticator)),
        admission({.limit = {limits.queued_requests, limits.queued_bytes}}),
        scheduler({.threads = threads,
                   .max_waiting_items = std::max(4 * limits.sequences, limits.queued_requests),
                   .max_request_bytes = limits.request_memory}),
        decoders(1 + threads / 8) {}

  const Limits limits;
  const Authenticator authenticator;
  Repository repository;
  Metrics metrics{repository};
  Admission admission;
  Scheduler scheduler;
  TaskQueue decoders;  // These threads parse and decode large messages.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_SERVER_STATE_H_
