#ifndef RAGTIME_SERVER_GRPC_CALL_H_
#define RAGTIME_SERVER_GRPC_CALL_H_

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/core/reply.h"
#include "server/grpc/headers.h"

namespace ragtime {

class GrpcSession;

// Runs a task on a connection's thread, later. It drops the task if the connection has gone. Any
// thread may call it.
using Executor = std::function<void(std::function<void()>)>;

// One gRPC call, on one stream of HTTP/2. It tells its handler the size of each message, and lets
// the client send no more than kWindowBytes until the handler asks for that message. Only its
// connection's thread may use it.
class GrpcCall : public std::enable_shared_from_this<GrpcCall> {
 public:
  static constexpr int64_t kWindowBytes = 65'535;  // HTTP/2's default.

  // Serves one call. It is destroyed with the call, and gets no event after Finish or OnCancel.
  class Handler {
   public:
    virtual ~Handler() = default;

    // The next message has this size. The handler calls Read or Finish, now or later.
    virtual void OnAnnounce(int64_t bytes) = 0;
    virtual void OnMessage(std::string bytes, bool is_compressed) = 0;
    // The client will send no more messages.
    virtual void OnEnd() = 0;
    // The oldest reply has left.
    virtual void OnWritten() {}
    virtual void OnCancel(const absl::Status& /*reason*/) {}
    // The server is stopping, so a call that has no end of its own should finish.
    virtual void OnStop() {}
    // Whether the client is waiting for the server's work.
    virtual bool IsWorking() const { return false; }
  };

  GrpcCall(GrpcSession& session, int32_t stream_id, RequestHeaders headers);
  ~GrpcCall();

  const RequestHeaders& headers() const { return headers_; }
  // All calls on one connection have the same key.
  const void* connection_key() const { return &session_; }
  // Returns an executor that drops its tasks once this call has gone.
  Executor executor();

  // Receives the message that was announced. The handler must have reserved its memory.
  void Read();
  void Write(Reply reply);
  // The status follows the replies. After this, Read and Write do nothing.
  void Finish(const absl::Status& status);

  // Counts the handler's own memory, in place of what it held before. If the server has no room,
  // the call is cancelled.
  void Hold(int64_t bytes);

 private:
  friend class GrpcSession;

  enum class Input { kPrefix, kAnnounced, kMessage, kOver };

  // The session calls these.
  void Start(std::unique_ptr<Handler> handler);
  void Receive(std::string_view bytes);
  void ReceiveEnd();
  void OnDataSent();
  // Ends the call at once, without the replies that have not left.
  void Abort(const absl::Status& reason);
  // Tells the handler that the call is over, unless it knows.
  void Cancel(const absl::Status& reason);
  // Whether the client has kept a message or a reply waiting ever since the last check. A byte
  // counts as progress only if `bytes_count`.
  bool CheckStalled(bool bytes_count);

  // Takes from `bytes` what belongs to the present message.
  void FillMessage(std::string_view& bytes);
  // Hands the handler all that has arrived, as far as it has asked for.
  void Advance();
  bool AdvanceOnce();
  void SendNext();
  // Records the call's status, and drops the input that was not handed on.
  void End(const absl::Status& status);
  void CountMemory();

  GrpcSession& session_;
  const int32_t stream_id_;
  RequestHeaders headers_;

  Input input_ = Input::kPrefix;
  std::string inbox_;  // Bytes that have arrived, and are not yet a part of `message_`.
  std::string message_;
  int64_t message_size_ = 0;
  bool is_compressed_ = false;
  bool client_ended_ = false;
  bool is_advancing_ = false;

  std::deque<Reply> outbox_;  // Each has its prefix. The first is being sent.
  bool sent_headers_ = false;
  std::optional<absl::Status> status_;

  bool was_in_transfer_ = false;  // These two are about the time since the last CheckStalled.
  bool has_moved_ = false;
  int64_t handler_bytes_ = 0;
  int64_t counted_bytes_ = 0;
  std::unique_ptr<Handler> handler_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_CALL_H_
