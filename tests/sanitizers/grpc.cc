// gRPC orders a call's callbacks by atomic counts, and Debian's build of it is not instrumented.
// These definitions take the place of the library's, so that ThreadSanitizer sees that order.

#include <grpc/grpc.h>
#include <grpcpp/generic/async_generic_service.h>
#include <sanitizer/tsan_interface.h>

#include "tests/sanitizers/original.h"

namespace grpc::internal {

template class CallbackBidiHandler<ByteBuffer, ByteBuffer>;

// The last to count down may still be the library.
[[gnu::noinline]] void ServerCallbackCall::ScheduleOnDone(bool inline_ondone) {
  static auto* const original = Original<void(ServerCallbackCall*, bool)>();
  __tsan_acquire(&callbacks_outstanding_);
  original(this, inline_ondone);
}

[[gnu::noinline]] void ServerCallbackCall::CallOnCancel(ServerReactor* reactor) {
  // The library counts down as soon as this has run.
  struct Releasing final : ServerReactor {
    Releasing(ServerReactor* inner, void* count) : inner(inner), count(count) {}
    bool InternalInlineable() override { return inner->InternalInlineable(); }
    void OnDone() override {}
    void OnCancel() override {
      inner->OnCancel();
      __tsan_release(count);
      delete this;
    }

    ServerReactor* inner;
    void* count;
  };
  static auto* const original = Original<void(ServerCallbackCall*, ServerReactor*)>();
  __tsan_acquire(&on_cancel_conditions_remaining_);
  original(this, new Releasing(reactor, &callbacks_outstanding_));
}

}  // namespace grpc::internal

// A batch starts before its tag comes out of the queue.
grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  static auto* const original = Original<decltype(grpc_call_start_batch)>();
  __tsan_release(tag);
  return original(call, ops, nops, tag, reserved);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  static auto* const original = Original<decltype(grpc_completion_queue_next)>();
  const grpc_event event = original(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}
