#include "server/grpc/session.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "base/status.h"

namespace ragtime {
namespace {

constexpr size_t kBytesPerSend = 48 << 10;
constexpr std::chrono::seconds kStallTime{2};
constexpr std::chrono::milliseconds kPingTime{500};

// nghttp2 copies both strings, and does not change them.
nghttp2_nv Header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

using Headers = absl::InlinedVector<nghttp2_nv, 5>;

Headers ResponseHeaders() {
  return {Header(":status", "200"), Header("content-type", "application/grpc"),
          Header("grpc-accept-encoding", "identity,deflate,gzip")};
}

void SubmitHeaders(nghttp2_session* session, int32_t stream_id, uint8_t flags,
                   const Headers& headers) {
  nghttp2_submit_headers(session, flags, stream_id, nullptr, headers.data(), headers.size(),
                         nullptr);
}

std::string_view Text(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// The client's deadline passes slightly before the server's, by the time that the call took to
// arrive.
absl::Status WhyCancelled(const GrpcCall& call, GrpcSession::Clock::time_point now) {
  constexpr std::chrono::milliseconds kSlack{10};
  if (now + kSlack >= call.headers().deadline) {
    return absl::DeadlineExceededError("the deadline passed");
  }
  return absl::CancelledError("the client gave up");
}

}  // namespace

// nghttp2 calls these from within Receive and Send.
struct GrpcSession::Callbacks {
  static GrpcSession& Self(void* user_data) { return *static_cast<GrpcSession*>(user_data); }

  static int OnBeginHeaders(nghttp2_session*, const nghttp2_frame*, void* user_data) {
    Self(user_data).incoming_ = {};
    return 0;
  }

  static int OnHeader(nghttp2_session*, const nghttp2_frame*, const uint8_t* name, size_t name_size,
                      const uint8_t* value, size_t value_size, uint8_t /*flags*/, void* user_data) {
    GrpcSession& self = Self(user_data);
    self.incoming_.Add(Text(name, name_size), Text(value, value_size), self.now_);
    return 0;
  }

  // Each stream's own window bounds its memory, so the connection's window is kept open.
  static int OnData(nghttp2_session* session, uint8_t /*flags*/, int32_t stream_id,
                    const uint8_t* bytes, size_t size, void* user_data) {
    nghttp2_session_consume_connection(session, size);
    GrpcSession& self = Self(user_data);
    self.bytes_since_stall_check_ += static_cast<int64_t>(size);
    if (GrpcCall* call = self.Find(stream_id)) call->Receive(Text(bytes, size));
    return 0;
  }

  static int OnFrameReceived(nghttp2_session*, const nghttp2_frame* frame, void* user_data) {
    GrpcSession& self = Self(user_data);
    const nghttp2_frame_hd& header = frame->hd;
    if (header.type == NGHTTP2_PING && (header.flags & NGHTTP2_FLAG_ACK) != 0) {
      if (self.refuse_calls_at_ != kNever) self.RefuseNewCalls();
    } else if (header.type == NGHTTP2_HEADERS || header.type == NGHTTP2_DATA) {
      if (header.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        self.Open(header.stream_id);
      }
      GrpcCall* call = self.Find(header.stream_id);
      if (call != nullptr && (header.flags & NGHTTP2_FLAG_END_STREAM) != 0) call->ReceiveEnd();
    }
    return 0;
  }

  static int OnFrameSent(nghttp2_session* session, const nghttp2_frame* frame, void* user_data) {
    const nghttp2_frame_hd& header = frame->hd;
    if (header.type == NGHTTP2_DATA) {
      if (GrpcCall* call = Self(user_data).Find(header.stream_id)) call->OnDataSent();
    }
    // Had the ping been submitted with the GOAWAY, nghttp2 would have sent it first.
    if (header.type == NGHTTP2_GOAWAY && Self(user_data).refuse_calls_at_ != kNever) {
      nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, nullptr);
    }
    // After the status, a client that is still sending is told to stop.
    const bool is_status =
        header.type == NGHTTP2_HEADERS && (header.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (is_status && nghttp2_session_get_stream_remote_close(session, header.stream_id) == 0) {
      nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, header.stream_id, NGHTTP2_NO_ERROR);
    }
    return 0;
  }

  static int OnStreamClosed(nghttp2_session*, int32_t stream_id, uint32_t /*error*/,
                            void* user_data) {
    Self(user_data).Close(stream_id);
    return 0;
  }

  // This only gives the frame's size. WriteDataFrame then has the reply make its bytes in place.
  static ssize_t SizeDataFrame(nghttp2_session*, int32_t stream_id, uint8_t* /*buffer*/,
                               size_t room, uint32_t* flags, nghttp2_data_source*,
                               void* user_data) {
    const GrpcCall* call = Self(user_data).Find(stream_id);
    const size_t left = call != nullptr ? call->output_size() : 0;
    if (left == 0) return NGHTTP2_ERR_DEFERRED;  // It was reset.
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (left <= room) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(std::min(left, room));
  }

  static int WriteDataFrame(nghttp2_session*, nghttp2_frame* frame, const uint8_t* header,
                            size_t size, nghttp2_data_source*, void* user_data) {
    constexpr size_t kFrameHeaderBytes = 9;
    GrpcSession& self = Self(user_data);
    std::string& output = *self.output_;
    output += Text(header, kFrameHeaderBytes);
    self.Find(frame->hd.stream_id)->TakeOutput(size, output);
    self.bytes_since_stall_check_ += static_cast<int64_t>(size);
    return output.size() < kBytesPerSend ? 0 : NGHTTP2_ERR_PAUSE;
  }
};

GrpcSession::GrpcSession(const GrpcService& service, Executor executor)
    : service_(service),
      tasks_(std::make_shared<TaskBatch>(std::move(executor))),
      charge_(service.call_budget) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_session_callbacks_new(&callbacks);
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::OnBeginHeaders);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::OnHeader);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::OnData);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::OnFrameReceived);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, Callbacks::OnFrameSent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::OnStreamClosed);
  nghttp2_session_callbacks_set_send_data_callback(callbacks, Callbacks::WriteDataFrame);

  nghttp2_option* options = nullptr;
  nghttp2_option_new(&options);
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  // gRPC's clients allow metadata that starts or ends with a space.
  nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
  // A client resets a stream for each deadline that passes, thousands of times a second under
  // overload. nghttp2 would take that for an attack. Here a reset frees the call's work and memory.
  nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
  nghttp2_session_server_new2(&session_, callbacks, this, options);
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);

  const nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_MAX_FRAME_SIZE, 1 << 20},
                                             {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1}};
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings, std::size(settings));
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, 1 << 30);
}

GrpcSession::~GrpcSession() {
  for (const auto& [stream_id, call] : calls_) call->Cancel(WhyCancelled(*call, now_));
  calls_.clear();
  nghttp2_session_del(session_);
}

bool GrpcSession::Receive(std::string_view bytes, Clock::time_point now) {
  now_ = now;
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  ssize_t result = 0;
  service_.gather_work([&] { result = nghttp2_session_mem_recv(session_, data, bytes.size()); });
  return result >= 0;
}

void GrpcSession::Send(std::string& output) {
  output_ = &output;
  while (output.size() < kBytesPerSend) {
    const uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &bytes);
    if (size <= 0) break;
    output += Text(bytes, size);
  }
  output_ = nullptr;
}

bool GrpcSession::IsBackedUp() const {
  return nghttp2_session_get_outbound_queue_size(session_) > 256;
}

bool GrpcSession::IsOver() const {
  return nghttp2_session_want_read(session_) == 0 && nghttp2_session_want_write(session_) == 0;
}

bool GrpcSession::IsWorking() const {
  return std::ranges::any_of(calls_, [](const auto& entry) {
    return !entry.second->status_ && entry.second->handler_->IsWorking();
  });
}

GrpcCall* GrpcSession::Find(int32_t stream_id) const {
  return static_cast<GrpcCall*>(nghttp2_session_get_stream_user_data(session_, stream_id));
}

void GrpcSession::Open(int32_t stream_id) {
  if (!incoming_.is_post || !incoming_.is_grpc) {
    SubmitHeaders(session_, stream_id, NGHTTP2_FLAG_END_STREAM,
                  {Header(":status", incoming_.is_post ? "415" : "405")});
    return;
  }
  const auto call = std::make_shared<GrpcCall>(*this, stream_id, std::exchange(incoming_, {}));
  calls_[stream_id] = call;
  nghttp2_session_set_stream_user_data(session_, stream_id, call.get());
  // Replies take turns, a frame each, so that a small one never waits for a large one to leave.
  const nghttp2_extpri turns = {.urgency = NGHTTP2_EXTPRI_DEFAULT_URGENCY, .inc = 1};
  nghttp2_session_change_extpri_stream_priority(session_, stream_id, &turns, /*ignore_client=*/1);
  if (call->headers().deadline != kNever) deadlines_.emplace(call->headers().deadline, stream_id);
  next_stall_check_ = std::min(next_stall_check_, now_ + kStallTime);

  if (!call->headers().error.ok()) return call->Finish(call->headers().error);
  absl::StatusOr<std::unique_ptr<GrpcCall::Handler>> handler = service_.route(*call);
  if (!handler.ok()) return call->Finish(handler.status());
  call->Start(*std::move(handler));
  if (is_stopping_ && !call->status_) call->handler_->OnStop();
}

void GrpcSession::Close(int32_t stream_id) {
  const auto entry = calls_.extract(stream_id);
  if (entry.empty()) return;
  GrpcCall& call = *entry.mapped();
  nghttp2_session_set_stream_user_data(session_, stream_id, nullptr);
  deadlines_.erase({call.headers().deadline, stream_id});
  if (!call.status_) call.Cancel(WhyCancelled(call, now_));
}

// An update waits until it is worth a frame, unless the client needs it to finish the message.
void GrpcSession::OpenWindow(int32_t stream_id, int64_t missing, int64_t spare) {
  const int64_t window = nghttp2_session_get_stream_local_window_size(session_, stream_id);
  const int64_t more = missing + spare - window;
  if (window >= missing && more < GrpcCall::kWindowBytes / 2) return;
  nghttp2_submit_window_update(session_, NGHTTP2_FLAG_NONE, stream_id, static_cast<int32_t>(more));
}

void GrpcSession::SendData(int32_t stream_id, bool with_headers) {
  if (with_headers) SubmitHeaders(session_, stream_id, NGHTTP2_FLAG_NONE, ResponseHeaders());
  const nghttp2_data_provider provider = {.read_callback = Callbacks::SizeDataFrame};
  nghttp2_submit_data(session_, NGHTTP2_FLAG_NONE, stream_id, &provider);
}

void GrpcSession::SendStatus(int32_t stream_id, const absl::Status& status, bool with_headers) {
  const std::string code = std::to_string(status.raw_code());  // Abseil's codes are gRPC's.
  const std::string message = StatusMessage(status);
  Headers headers = with_headers ? ResponseHeaders() : Headers();
  headers.push_back(Header("grpc-status", code));
  if (!message.empty()) headers.push_back(Header("grpc-message", message));
  SubmitHeaders(session_, stream_id, NGHTTP2_FLAG_END_STREAM, headers);
}

// Clients report the first of these codes as RESOURCE_EXHAUSTED.
void GrpcSession::Reset(int32_t stream_id, const absl::Status& reason) {
  const uint32_t code =
      absl::IsResourceExhausted(reason) ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_CANCEL;
  nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, stream_id, code);
}

// Every connection has room for a few calls, so that probes are answered whatever others do. The
// second half of the budget is only for connections that hold little of it.
absl::Status GrpcSession::CountMemory(int64_t change) {
  constexpr int64_t kFreeBytes = 12 << 10;
  const int64_t bytes = std::max<int64_t>(call_bytes_ + change - kFreeBytes, 0);
  const bool is_greedy = change > 0 && bytes > service_.call_bytes / 64 &&
                         service_.call_budget->used() > service_.call_bytes / 2;
  if (is_greedy || !charge_.Resize(bytes).ok()) {
    return Exhausted("the server is busy: it has too many open calls. Try again later");
  }
  call_bytes_ += change;
  return absl::OkStatus();
}

GrpcSession::Clock::time_point GrpcSession::wake_time() const {
  // A client usually resets the call itself. Under overload, one late wake-up then serves many.
  constexpr std::chrono::milliseconds kDelay{20};
  const Clock::time_point deadline =
      deadlines_.empty() ? kNever : deadlines_.begin()->first + kDelay;
  return std::min({deadline, next_stall_check_, refuse_calls_at_});
}

void GrpcSession::OnTime(Clock::time_point now) {
  now_ = now;
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    GrpcCall& call = *calls_[deadlines_.extract(deadlines_.begin()).value().second];
    call.Abort(WhyCancelled(call, now));
  }
  if (next_stall_check_ <= now) {
    CancelStalledCalls();
    next_stall_check_ = calls_.empty() ? kNever : now + kStallTime;
  }
  if (refuse_calls_at_ > now) return;
  refuse_calls_at_ = now + kPingTime;
  if (calls_.empty()) RefuseNewCalls();
}

// The calls of a connection share its bandwidth, so only the connection has a least rate.
void GrpcSession::CancelStalledCalls() {
  constexpr int64_t kLeastBytes = 256 << 10;
  const bool bytes_count = std::exchange(bytes_since_stall_check_, 0) >= kLeastBytes;
  for (const auto& [stream_id, call] : calls_) {
    if (!call->CheckStalled(bytes_count) || !service_.is_contended()) continue;
    call->Abort(
        Exhausted("the server is busy, and this call's message has stalled while others wait for "
                  "its memory"));
  }
}

// RFC 9113, section 6.8: a first GOAWAY refuses nothing. The answer to a ping then shows that the
// client has seen it, and that all its earlier calls have arrived. A client that has no call open
// may not be reading, so the wait for such a one is short.
void GrpcSession::GoAway(Clock::time_point now) {
  if (std::exchange(is_going_away_, true)) return;
  nghttp2_submit_shutdown_notice(session_);
  refuse_calls_at_ = now + kPingTime;
}

void GrpcSession::Stop(Clock::time_point now) {
  is_stopping_ = true;
  GoAway(now);
  for (const auto& [stream_id, call] : calls_) {
    if (!call->status_) call->handler_->OnStop();
  }
}

void GrpcSession::RefuseNewCalls() {
  is_going_away_ = true;
  refuse_calls_at_ = kNever;
  const int32_t last = nghttp2_session_get_last_proc_stream_id(session_);
  nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE, last, NGHTTP2_NO_ERROR, nullptr, 0);
}

}  // namespace ragtime
