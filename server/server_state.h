#ifndef RAGTIME_SERVER_SERVER_STATE_H_
#define RAGTIME_SERVER_SERVER_STATE_H_

#include <atomic>
#include <memory>

#include "engine/generation/prefix_cache.h"
#include "engine/scheduler/scheduler.h"
#include "server/core/admission.h"
#include "server/core/auth.h"
#include "server/core/metrics.h"
#include "server/limits.h"
#include "server/memory/pool.h"
#include "server/memory/shares.h"
#include "server/repository/repository.h"
#include "server/sequences/table.h"
#include "server/task_queue.h"

namespace ragtime {

// The state that all calls share. Each member is thread-safe.
struct ServerState {
  ServerState(const Limits& limits, int threads, std::unique_ptr<Authenticator> authenticator);
  ~ServerState();

  // Whether the models are ready, and clients can reach them.
  bool ready() const { return is_accepting && repository.ready(); }

  const Limits limits;
  const MemoryShares shares;
  const std::unique_ptr<Authenticator> authenticator;
  MemoryPool memory;
  const std::shared_ptr<MemoryBudget> call_budget;
  Admission admission;
  Repository repository;
  Metrics metrics{repository};
  SequenceTable sequences;
  PrefixCache prefix_cache;
  std::atomic<bool> is_accepting = true;
  std::atomic<bool> is_stopping = false;  // The HTTP ports then serve all but inference.
  std::atomic<int> open_streams = 0;
  Scheduler scheduler;
  // These threads decode the messages that would hold up a network thread, and with it the probes.
  // Small ones do not wait for large ones.
  TaskQueue large_decoders;
  TaskQueue small_decoders;
  TaskQueue deriver{1};  // It builds the derived models that requests need.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_SERVER_STATE_H_
