#ifndef RAGTIME_SERVER_GRPC_CALL_H_
#define RAGTIME_SERVER_GRPC_CALL_H_

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/core/reply.h"
#include "server/core/wire_message.h"
#include "server/grpc/headers.h"
#include "server/grpc/task_batch.h"

namespace ragtime {

class GrpcSession;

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
    virtual void OnMessage(WireMessage message, bool is_compressed) = 0;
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

  // Hands tasks to the call's thread, which drops them once the call has gone. Any thread may use
  // it.
  class Remote {
   public:
    // Add leaves the task to wait for a Flush. Post does both.
    void Add(std::function<void()> task) const;
    void Flush() const;
    void Post(std::function<void()> task) const;

   private:
    friend class GrpcCall;

    std::weak_ptr<GrpcCall> call_;
    std::weak_ptr<TaskBatch> tasks_;
  };

  GrpcCall(GrpcSession& session, int32_t stream_id, RequestHeaders headers);
  ~GrpcCall();

  const RequestHeaders& headers() const { return headers_; }
  // All calls on one connection have the same key.
  const void* connection_key() const { return &session_; }
  Remote remote();

  // Receives the message that was announced. The handler must have reserved its memory. If it gives
  // the message's type, large fields are cut out as they arrive.
  void Read(const google::protobuf::Descriptor* type = nullptr);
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
  // What is left of the reply that is being sent, with its prefix. The size is 0 if there is none.
  size_t output_size() const;
  void TakeOutput(size_t count, std::string& to);
  void OnDataSent();
  // Ends the call at once, without the replies that have not left.
  void Abort(const absl::Status& reason);
  // Tells the handler that the call is over, unless it knows.
  void Cancel(const absl::Status& reason);
  // Whether the client has kept a message or a reply waiting ever since the last check. A byte
  // counts as progress only if `bytes_count`.
  bool CheckStalled(bool bytes_count);

  // Hands the handler the inbox and then the bytes that have just arrived, as far as it has asked
  // for. The rest waits in the inbox.
  void Advance(std::string_view arrived = {});
  // Takes one step, with bytes from the front of `arrived`. Returns false if none was possible.
  bool AdvanceOnce(std::string_view& arrived);
  // Takes from `bytes` what belongs to the present message.
  void FillMessage(std::string_view& bytes);
  void SendNext();
  // Records the call's status, and drops the input that was not handed on.
  void End(const absl::Status& status);
  void CountMemory();

  GrpcSession& session_;
  const int32_t stream_id_;
  RequestHeaders headers_;

  Input input_ = Input::kPrefix;
  std::string inbox_;  // Bytes that have arrived, and are not yet a part of `message_`.
  WireMessage message_;
  int64_t message_size_ = 0;
  bool is_compressed_ = false;
  bool client_ended_ = false;
  bool is_advancing_ = false;

  std::list<Reply> outbox_;    // The first is being sent.
  std::string unsent_prefix_;  // Of that first one.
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
