#include "server/rpc/inference.h"

#include <deque>

#include "base/status.h"
#include "server/api/model_infer.h"
#include "server/core/inference_call.h"

namespace ragtime {
namespace {

// Brings a request's replies and its status to the connection's thread.
class GrpcSink : public ReplySink {
 public:
  using Done = std::function<void(std::optional<Reply>, const absl::Status&)>;

  GrpcSink(GrpcCall& call, Done done) : own_(call), call_(call.remote()), done_(std::move(done)) {}

  void Stream(Reply part) override {
    call_.Add([&own = own_, part = std::move(part)]() mutable { own.Write(std::move(part)); });
  }
  void Write(Reply reply) override { reply_ = std::move(reply); }
  void Finish(const absl::Status& status) override {
    call_.Add([done = std::move(done_), reply = std::exchange(reply_, {}), status]() mutable {
      done(std::move(reply), status);
    });
  }
  void Flush() override { call_.Flush(); }

 private:
  GrpcCall& own_;  // Only the tasks use it, since those are dropped once it has gone.
  const GrpcCall::Remote call_;
  Done done_;
  std::optional<Reply> reply_;
};

std::shared_ptr<InferenceCall> MakeRequest(ServerState& state, GrpcCall& call,
                                           std::unique_ptr<Codec> codec, bool is_stream,
                                           GrpcSink::Done done) {
  const InferenceCall::Caller caller = {call.connection_key(), call.headers().deadline, is_stream};
  return std::make_shared<InferenceCall>(state, std::move(codec), caller,
                                         std::make_shared<GrpcSink>(call, std::move(done)));
}

// Reads the message that `call` has announced, once its request has room for it.
void ReadWhenAdmitted(InferenceCall& request, GrpcCall& call, int64_t bytes) {
  const auto read = [&call, type = request.message_type()] { call.Read(type); };
  if (request.Announce(bytes, [remote = call.remote(), read] { remote.Post(read); })) read();
}

class UnaryInference : public GrpcCall::Handler {
 public:
  UnaryInference(ServerState& state, GrpcCall& call, std::unique_ptr<Codec> codec)
      : state_(state), call_(call), codec_(std::move(codec)) {}

  void OnAnnounce(int64_t bytes) override {
    if (codec_ == nullptr) return;  // Further messages are ignored.
    request_ = MakeRequest(state_, call_, std::move(codec_), /*is_stream=*/false,
                           [this](std::optional<Reply> reply, const absl::Status& status) {
                             OnDone(std::move(reply), status);
                           });
    ReadWhenAdmitted(*request_, call_, bytes);
  }
  void OnMessage(WireMessage message, bool is_compressed) override {
    has_message_ = true;
    request_->Start(std::move(message), is_compressed);
  }
  void OnEnd() override {
    if (!has_message_) call_.Finish(absl::CancelledError("the call had no message"));
  }
  void OnCancel(const absl::Status& reason) override {
    if (request_ != nullptr) request_->Cancel(reason);
  }
  bool IsWorking() const override { return request_ != nullptr; }

 private:
  void OnDone(std::optional<Reply> reply, const absl::Status& status) {
    request_.reset();
    if (reply) call_.Write(*std::move(reply));
    call_.Finish(status);
  }

  ServerState& state_;
  GrpcCall& call_;
  std::unique_ptr<Codec> codec_;  // It goes to the request.
  std::shared_ptr<InferenceCall> request_;
  bool has_message_ = false;
};

class InferenceStream : public GrpcCall::Handler {
 public:
  InferenceStream(ServerState& state, GrpcCall& call) : state_(state), call_(call) {
    ++state_.open_streams;
  }
  ~InferenceStream() override { --state_.open_streams; }

  void OnAnnounce(int64_t bytes) override {
    announced_ = bytes;
    Update();
  }
  void OnMessage(WireMessage message, bool is_compressed) override {
    slots_.back().has_message = true;
    InferenceCall& request = *slots_.back().request;
    request.Start(std::move(message), is_compressed);
    is_parsing_ = !request.WhenParsed([this, remote = call_.remote()] {
      remote.Post([this] {
        is_parsing_ = false;
        if (!is_cancelled_) Update();
      });
    });
  }
  void OnEnd() override { EndWith(absl::OkStatus()); }
  void OnStop() override { EndWith(absl::UnavailableError("the server is stopping")); }
  void OnWritten() override {
    slots_.pop_front();
    --written_;
    Update();
  }
  void OnCancel(const absl::Status& reason) override {
    for (Slot& slot : slots_) {
      if (slot.request != nullptr) slot.request->Cancel(reason);
      slot.reply.reset();
    }
    is_cancelled_ = true;
  }
  bool IsWorking() const override {
    return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.request != nullptr; });
  }

 private:
  // One request, from when it is announced until its reply has left.
  struct Slot {
    std::shared_ptr<InferenceCall> request;  // It is null once the request is done.
    bool has_message = false;
    std::optional<Reply> reply;
    int64_t reply_bytes = 0;
    std::weak_ptr<MemoryPool::Reservation> memory;  // The reply holds it.
    absl::Status status;
  };

  // A stream that is past these limits is not read until its client has caught up. A chunk that was
  // refused would leave a gap before those behind it, so chunks also hold back while the queue
  // fills.
  bool HasRoom() const {
    constexpr size_t kMaxUnanswered = 128;
    const int64_t most_bytes = std::min<int64_t>(64 << 20, state_.memory.options().queue_bytes / 4);
    int64_t bytes = 0;
    bool has_chunks = false;
    for (const Slot& slot : slots_) {
      has_chunks |= slot.request != nullptr && slot.request->is_chunk();
      bytes += slot.request != nullptr ? slot.request->memory()->needed_bytes() : slot.reply_bytes;
    }
    if (has_chunks && state_.admission.IsFillingUp()) return false;
    return slots_.empty() || (slots_.size() < kMaxUnanswered && bytes < most_bytes);
  }

  void OnDone(Slot& slot, std::optional<Reply> reply, const absl::Status& status) {
    slot.memory = std::exchange(slot.request, nullptr)->memory();
    if (is_cancelled_) return;
    if (&slot != &slots_[written_]) Park(slot, true);
    // A message that was refused unread cannot be skipped, and so ends the stream.
    if (slot.has_message) slot.reply = std::move(reply);
    slot.reply_bytes = slot.reply ? slot.reply->held_bytes() : 0;
    slot.status = status;
    Update();
  }

  static void Park(const Slot& slot, bool is_parked) {
    if (const auto memory = slot.memory.lock()) memory->Park(is_parked);
  }

  void EndWith(const absl::Status& status) {
    if (!end_) end_ = status;
    Update();
  }

  // Starts whatever has become possible.
  void Update() {
    for (; written_ < slots_.size() && slots_[written_].request == nullptr; ++written_) {
      Slot& slot = slots_[written_];
      if (!slot.reply) {
        call_.Finish(slot.status);
        return OnCancel(slot.status);
      }
      Park(slot, false);
      call_.Write(*std::exchange(slot.reply, {}));
    }
    if (end_) {
      if (written_ == slots_.size()) call_.Finish(*end_);
    } else if (announced_ && !is_parsing_ && HasRoom()) {
      Slot& slot = slots_.emplace_back();
      slot.request =
          MakeRequest(state_, call_, std::make_unique<StreamInferCodec>(), /*is_stream=*/true,
                      std::bind_front(&InferenceStream::OnDone, this, std::ref(slot)));
      ReadWhenAdmitted(*slot.request, call_, *std::exchange(announced_, {}));
    }
  }

  ServerState& state_;
  GrpcCall& call_;
  std::deque<Slot> slots_;  // They are in the order of the requests.
  size_t written_ = 0;      // How many of the first slots' replies the call has.
  std::optional<int64_t> announced_;
  std::optional<absl::Status> end_;  // The stream finishes with this, after the slots' replies.
  // A message is not read while the one before is being parsed, so that chunks keep their order.
  bool is_parsing_ = false;
  bool is_cancelled_ = false;
};

}  // namespace

std::unique_ptr<GrpcCall::Handler> ServeInference(ServerState& state, GrpcCall& call,
                                                  std::unique_ptr<Codec> codec) {
  return std::make_unique<UnaryInference>(state, call, std::move(codec));
}

absl::StatusOr<std::unique_ptr<GrpcCall::Handler>> ServeInferenceStream(ServerState& state,
                                                                        GrpcCall& call) {
  constexpr int kMaxStreams = 1024;
  if (state.open_streams >= kMaxStreams) return Exhausted("the server has {} streams", kMaxStreams);
  return std::make_unique<InferenceStream>(state, call);
}

}  // namespace ragtime
