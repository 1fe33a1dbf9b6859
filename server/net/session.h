#ifndef RAGTIME_SERVER_NET_SESSION_H_
#define RAGTIME_SERVER_NET_SESSION_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace ragtime {

// Runs a task on a connection's thread, later. It drops the task if the connection has gone. Any
// thread may call it.
using Executor = std::function<void(std::function<void()>)>;

// The server's side of a protocol, on one connection. A session has no socket: its owner passes
// bytes in and out, and tells it the time. Only one thread may use it.
class Session {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr Clock::time_point kNever = Clock::time_point::max();
  // The owner may always pass this much to Receive, since TLS gives whole records.
  static constexpr size_t kLeastRead = 16 << 10;

  // Cancels the requests that are left.
  virtual ~Session() = default;

  // Returns how much the next Receive should get at most.
  virtual size_t wanted_bytes() const { return SIZE_MAX; }
  // Returns false if the client has broken the protocol beyond repair.
  virtual bool Receive(std::string_view bytes, Clock::time_point now) = 0;
  // Appends the next bytes for the client to `output`. If that is less than 32 KiB, it is all.
  virtual void Send(std::string& output) = 0;

  // Whether nothing should be received for now.
  virtual bool IsBackedUp() const = 0;
  // Whether nothing is left to receive or to send.
  virtual bool IsOver() const = 0;
  // Whether the client may go on sending after that, and read the last reply only then.
  virtual bool LeftInputUnread() const { return false; }
  // Whether the client has been so slow that the connection should close, whatever is unsent.
  virtual bool HasGivenUp() const { return false; }
  // Whether the client is waiting for the server's work.
  virtual bool IsWorking() const = 0;

  // The owner calls OnTime once this time has come. It may change whenever the session is used.
  virtual Clock::time_point wake_time() const = 0;
  virtual void OnTime(Clock::time_point now) = 0;

  // Has the client send its next requests on another connection. Those that it sent before it knew
  // are still served.
  virtual void GoAway(Clock::time_point now) = 0;
  // Does the same, and also finishes whatever has no end of its own.
  virtual void Stop(Clock::time_point now) = 0;
  // Takes no more requests, from now on.
  virtual void RefuseNewCalls() = 0;
  virtual bool RefusesNewCalls() const = 0;
};

using MakeSession = std::function<std::unique_ptr<Session>(Executor)>;

}  // namespace ragtime

#endif  // RAGTIME_SERVER_NET_SESSION_H_
