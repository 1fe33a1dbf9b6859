#ifndef RAGTIME_SERVER_GRPC_SESSION_H_
#define RAGTIME_SERVER_GRPC_SESSION_H_

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "engine/tensor/budget.h"
#include "server/grpc/call.h"
#include "server/net/session.h"

struct nghttp2_session;

namespace ragtime {

// What all connections to one port share. Any thread may call these functions.
struct GrpcService {
  // Returns the handler for a new call, or the status that refuses it.
  std::function<absl::StatusOr<std::unique_ptr<GrpcCall::Handler>>(GrpcCall&)> route;
  // Calls its argument, which takes in one read's bytes and may start many calls. Their work can
  // then begin together.
  std::function<void(absl::FunctionRef<void()>)> gather_work;
  // While this is true, calls whose clients keep a message or a reply waiting are cancelled.
  std::function<bool()> is_contended;
  // This pays for the open calls, beyond a few on each connection. It has `call_bytes`.
  std::shared_ptr<MemoryBudget> call_budget;
  int64_t call_bytes = 0;
};

// One connection of HTTP/2, with its gRPC calls. nghttp2 does the framing.
class GrpcSession final : public Session {
 public:
  GrpcSession(const GrpcService& service, Executor executor);
  ~GrpcSession() override;

  bool Receive(std::string_view bytes, Clock::time_point now) override;
  void Send(std::string& output) override;
  bool IsBackedUp() const override;
  bool IsOver() const override;
  bool IsWorking() const override;
  Clock::time_point wake_time() const override;
  void OnTime(Clock::time_point now) override;
  void GoAway(Clock::time_point now) override;
  void Stop(Clock::time_point now) override;
  void RefuseNewCalls() override;
  bool RefusesNewCalls() const override { return is_going_away_ && refuse_calls_at_ == kNever; }

 private:
  friend class GrpcCall;
  struct Callbacks;

  // The calls use these.
  const std::shared_ptr<TaskBatch>& tasks() const { return tasks_; }
  // Lets the client send what is missing of a message, and up to `spare` bytes after that.
  void OpenWindow(int32_t stream_id, int64_t missing, int64_t spare);
  void SendData(int32_t stream_id, bool with_headers);
  void SendStatus(int32_t stream_id, const absl::Status& status, bool with_headers);
  void Reset(int32_t stream_id, const absl::Status& reason);
  absl::Status CountMemory(int64_t change);

  GrpcCall* Find(int32_t stream_id) const;
  void Open(int32_t stream_id);
  void Close(int32_t stream_id);
  void CancelStalledCalls();

  const GrpcService& service_;
  const std::shared_ptr<TaskBatch> tasks_;
  nghttp2_session* session_ = nullptr;
  Clock::time_point now_;
  RequestHeaders incoming_;        // A client sends one call's headers at a time.
  std::string* output_ = nullptr;  // It is set during Send.

  int64_t call_bytes_ = 0;
  Charge charge_;
  std::map<int32_t, std::shared_ptr<GrpcCall>> calls_;
  std::set<std::pair<Clock::time_point, int32_t>> deadlines_;
  Clock::time_point next_stall_check_ = kNever;
  int64_t bytes_since_stall_check_ = 0;
  Clock::time_point refuse_calls_at_ = kNever;
  bool is_going_away_ = false;
  bool is_stopping_ = false;
};

inline MakeSession GrpcSessions(GrpcService service) {
  return [service = std::move(service)](Executor executor) {
    return std::make_unique<GrpcSession>(service, std::move(executor));
  };
}

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_SESSION_H_
