#ifndef RAGTIME_SERVER_HTTP_SESSION_H_
#define RAGTIME_SERVER_HTTP_SESSION_H_

#include <list>
#include <memory>
#include <optional>
#include <string>

#include "server/http/guard.h"
#include "server/http/router.h"
#include "server/http/wire_format.h"
#include "server/net/session.h"
#include "server/server_state.h"

namespace ragtime {

class InferenceCall;

// What all connections to one port share.
struct HttpService {
  HttpService(ServerState& state, const HttpRoutes& routes, HttpGuard guard, int64_t max_working)
      : state(state), router(routes), guard(std::move(guard)), max_working(max_working) {}

  ServerState& state;
  const HttpRouter router;
  const HttpGuard guard;
  // A connection that waits for the server's work is never closed to make room for another. Each
  // thread has at most this many of them, so that a probe always finds a place.
  const int64_t max_working;
};

// One connection of HTTP/1.1, which serves one request after another. A request that runs a model
// is an InferenceCall, as in gRPC, and its body stays with the client until that has room for it.
class HttpSession final : public Session {
 public:
  // This bounds a request's head, and the body of one that runs no model.
  static constexpr size_t kSmallBytes = 16 << 10;

  // `working` counts the sessions of this thread that wait for the server's work.
  HttpSession(const HttpService& service, Executor executor, int64_t& working);
  ~HttpSession() override;

  size_t wanted_bytes() const override;
  bool Receive(std::string_view bytes, Clock::time_point now) override;
  void Send(std::string& output) override;
  bool IsBackedUp() const override;
  bool IsOver() const override { return stage_ == Stage::kOver; }
  bool LeftInputUnread() const override { return left_input_unread_; }
  bool HasGivenUp() const override { return has_given_up_; }
  bool IsWorking() const override { return stage_ == Stage::kRoom || stage_ == Stage::kWork; }
  Clock::time_point wake_time() const override;
  void OnTime(Clock::time_point now) override;
  void GoAway(Clock::time_point /*now*/) override { keeps_alive_ = false; }
  void Stop(Clock::time_point now) override;
  void RefuseNewCalls() override { keeps_alive_ = false; }
  bool RefusesNewCalls() const override { return !keeps_alive_; }

 private:
  // What the session is waiting for.
  enum class Stage { kIdle, kHead, kRoom, kBody, kWork, kReply, kOver };

  // All that belongs to the present request.
  struct Exchange {
    HttpParser parser;
    size_t searched = 0;  // The head does not end within this many bytes.
    const HttpRoute* route = nullptr;
    HttpRequest request;
    bool sends_body = true;  // A reply to HEAD has none.
    bool is_chunked = false;
    bool is_compressed = false;
    bool expects_continue = false;
    Clock::time_point deadline = kNever;
    std::shared_ptr<InferenceCall> call;
    int64_t room = 0;  // The body may grow to this size.
    std::string body;
    std::list<Reply> replies;  // The parts of the reply's body that have not left.
    // Whether the reply is a stream of server-sent events, and whether those go in chunks. If they
    // do not, the connection closes after the last.
    bool sends_events = false;
    bool frames_events = false;
  };

  void Enter(Stage stage);
  // Takes in the inbox and then the bytes that have just arrived, as far as the stage allows. The
  // rest waits in the inbox.
  void Advance(std::string_view arrived = {});
  // These take from the front of `bytes`, and return false if they can do no more with them.
  bool TakeHead(std::string_view& bytes);
  bool TakeBody(std::string_view& bytes);

  absl::Status Begin(const HttpHead& head);
  absl::Status ReadFields(const HttpHead& head);
  absl::Status CheckCrowding() const;
  void AskForRoom(int64_t bytes);
  void OnRoom();
  void OnBody();
  // Returns a function for any thread, which has this session's thread answer the request.
  HttpRoute::Respond Responder();
  // Returns the same for events, which go ahead of that answer.
  std::function<void(Reply)> Streamer();
  void AddEvents(Reply events);
  void Fail(const absl::Status& failure);
  void Answer(absl::StatusOr<HttpReply> reply);
  void CheckProgress();

  const HttpService& service_;
  int64_t& working_;
  const std::shared_ptr<const bool> alive_ = std::make_shared<bool>();
  const Executor executor_;  // It drops the tasks that come after this session has gone.

  Stage stage_ = Stage::kIdle;
  std::unique_ptr<Exchange> exchange_ = std::make_unique<Exchange>();
  std::string inbox_;
  std::string unsent_head_;
  bool keeps_alive_ = true;
  bool left_input_unread_ = false;
  bool has_given_up_ = false;

  Clock::time_point next_check_;  // Of the client's progress.
  int64_t bytes_moved_ = 0;       // Since the last check that found enough.
  int slow_checks_ = 0;
};

MakeSession HttpSessions(std::shared_ptr<const HttpService> service);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_SESSION_H_
