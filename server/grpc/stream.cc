#include "server/grpc/stream.h"

#include <list>

#include "base/status.h"
#include "server/api/model_infer.h"
#include "server/core/inference_call.h"
#include "server/grpc/status.h"

namespace ragtime {
namespace {

// A stream may be idle for hours, so it cannot wait its turn to read as a unary call does. These
// limits bound the streams' memory instead. A stream that has too many unanswered requests, or
// holds too many bytes, is not read until its client has caught up.
constexpr int kMaxStreams = 1024;
constexpr int64_t kMaxUnanswered = 128;
constexpr int64_t kMaxHeldBytes = 64 << 20;

class Stream : public grpc::ServerGenericBidiReactor {
 public:
  // gRPC owns the stream until OnDone. A thread that is still in one of its callbacks keeps it
  // alive a little longer.
  static Stream* Start(ServerState& state, const grpc::CallbackServerContext& context,
                       std::atomic<int>& open_streams) {
    const std::shared_ptr<Stream> stream(new Stream(state, context, open_streams));
    stream->self_ = stream;
    absl::Status status = state.authenticator.Check(context);
    if (++open_streams > kMaxStreams) {
      status.Update(Exhausted("the server has {} streams", kMaxStreams));
    }
    stream->Update([&] {
      stream->refusal_ = status;
      stream->ended_ = !status.ok();
    });
    return stream.get();
  }

  void OnReadDone(bool ok) override {
    std::shared_ptr<InferenceCall> call;
    grpc::ByteBuffer message;
    absl::Status refusal;
    message.Swap(&incoming_);
    Update([&] {
      reading_ = false;
      ended_ |= !ok;
      if (!ok || broken_) return;
      Slot& slot = slots_.emplace_back(state_.admission);
      refusal = slot.ticket.Enter();
      Hold(slot, message);
      call = std::make_shared<InferenceCall>(
          state_, slot.ticket, std::make_unique<StreamInferCodec>(),
          [self = self_, &slot](const absl::Status&, const grpc::ByteBuffer& reply) {
            self->Update([&] {
              slot.reply = reply;
              self->Hold(slot, reply);
            });
          });
      slot.call = call;
    });
    if (call != nullptr) call->Start(message, refusal);
  }

  void OnWriteDone(bool ok) override {
    Update([&] {
      writing_ = false;
      DropFirst();
    });
    if (!ok) OnCancel();
  }

  void OnCancel() override {
    std::vector<std::shared_ptr<InferenceCall>> calls;
    Update([&] {
      ended_ = true;
      broken_ = true;
      for (const Slot& slot : slots_) calls.push_back(slot.call);
    });
    for (const auto& call : calls) call->Cancel(WhyCancelled(context_));
  }

  void OnDone() override {
    --open_streams_;
    const std::shared_ptr<Stream> last = std::move(self_);  // This may delete the stream.
  }

 private:
  // One request, from when it is read until its reply has been written.
  struct Slot {
    explicit Slot(Admission& admission) : ticket(admission) {}

    Admission::Ticket ticket;
    std::shared_ptr<InferenceCall> call;
    int64_t bytes = 0;
    grpc::ByteBuffer reply;  // It is Valid() once the request has been answered.
  };

  Stream(ServerState& state, const grpc::CallbackServerContext& context,
         std::atomic<int>& open_streams)
      : state_(state), context_(context), open_streams_(open_streams) {}

  // Counts the buffer's size for the slot, in place of what the slot held before.
  void Hold(Slot& slot, const grpc::ByteBuffer& buffer) {
    const auto bytes = static_cast<int64_t>(buffer.Length());
    held_bytes_ += bytes - slot.bytes;
    slot.bytes = bytes;
  }

  void DropFirst() {
    held_bytes_ -= slots_.front().bytes;
    slots_.pop_front();
  }

  // Makes a change under the lock, and then starts whatever that made possible. The stream cannot
  // finish while it has a read or a slot, so no read or write starts after Finish.
  void Update(absl::FunctionRef<void()> change) {
    absl::ReleasableMutexLock lock(&mutex_);
    change();
    const auto answered = [&] {
      return !writing_ && !slots_.empty() && slots_.front().reply.Valid();
    };
    while (broken_ && answered()) DropFirst();
    const grpc::ByteBuffer* reply = answered() ? &slots_.front().reply : nullptr;
    const bool read =
        !reading_ && !ended_ && std::ssize(slots_) < kMaxUnanswered && held_bytes_ < kMaxHeldBytes;
    const bool finish = ended_ && !reading_ && slots_.empty() && !finished_;
    finished_ |= finish;
    writing_ |= reply != nullptr;
    reading_ |= read;
    lock.Release();
    if (reply != nullptr) StartWrite(reply);
    if (read) StartRead(&incoming_);
    if (finish) Finish(ToGrpc(refusal_));
  }

  ServerState& state_;
  const grpc::CallbackServerContext& context_;
  std::atomic<int>& open_streams_;
  std::shared_ptr<Stream> self_;
  grpc::ByteBuffer incoming_;

  // This guards the members below. Only Update, and the changes that it runs, touch them.
  absl::Mutex mutex_;
  std::list<Slot> slots_;  // They are in the order of the requests.
  int64_t held_bytes_ = 0;
  bool reading_ = false;
  bool writing_ = false;
  bool ended_ = false;   // No more requests will come.
  bool broken_ = false;  // No more replies can leave.
  bool finished_ = false;
  absl::Status refusal_;  // If this is an error, the whole stream was refused.
};

}  // namespace

grpc::ServerGenericBidiReactor* StartStream(ServerState& state,
                                            const grpc::CallbackServerContext& context,
                                            std::atomic<int>& open_streams) {
  return Stream::Start(state, context, open_streams);
}

}  // namespace ragtime
