#include "server/server_state.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "server/memory/budgets.h"
#include "server/memory/heap.h"

namespace ragtime {

ServerState::ServerState(const Limits& limits, int threads,
                         std::unique_ptr<Authenticator> authenticator)
    : limits(limits),
      shares(MemoryShares::Of(limits.memory, threads)),
      authenticator(std::move(authenticator)),
      memory({.capacity = shares.pool,
              .queue_bytes = limits.queued_bytes,
              .churn_bytes = shares.free_heap / 2,
              .on_churn =
                  [this](int64_t reserved) {
                    prefix_cache.Shed(0);  // A model may have been unloaded.
                    TrimHeapIfTight(shares, reserved);
                  },
              .reclaim = [this](int64_t bytes) { return prefix_cache.Shed(bytes); }}),
      call_budget(std::make_shared<MemoryBudget>(shares.grpc_calls)),
      admission(limits.queued_requests, memory),
      sequences(memory, limits.state_bytes),
      prefix_cache(std::make_shared<CacheBudget>(memory, limits.prefix_cache_bytes)),
      scheduler({.threads = threads,
                 .max_waiting_items = std::max(4 * limits.sequences, 2 * limits.queued_requests),
                 .max_request_bytes = limits.request_memory,
                 .arena_bytes = shares.arena}),
      large_decoders(1 + threads / 8),
      small_decoders(1 + threads / 8) {}

// A request that was cancelled may still be passing from one member's thread to another's. The pool
// must outlive the other members, but its thread may be using them.
ServerState::~ServerState() {
  while (admission.requests() > 0) absl::SleepFor(absl::Milliseconds(1));
  memory.StopThread();
}

}  // namespace ragtime
