#ifndef RAGTIME_SERVER_NET_LISTENER_H_
#define RAGTIME_SERVER_NET_LISTENER_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/net/session.h"
#include "server/net/tls.h"

namespace ragtime {

// Serves one port, on threads of its own, until it is destroyed. Those threads never wait
// for a client, so sessions must be quick.
class Listener {
 public:
  struct Options {
    std::string host;
    int port = 0;  // Port 0 picks a free one.
    int threads = 1;
    const char* thread_name = "ragtime-grpc";
    const char* protocol = "h2";  // As in ByteStream.
    // A connection past this number takes the place of the one that has been quiet for longest,
    // among those that have no request being worked on. If there is none, it is closed.
    int64_t max_connections = 1024;
    absl::Duration max_connection_age = absl::InfiniteDuration();
    // Returns the context for a new connection, or null for no TLS. It may be empty.
    std::function<TlsContext()> tls;
    // Reports that connections can no longer be accepted, or can be again. It may be empty.
    std::function<void(bool is_accepting)> on_accepting;
  };

  // Each thread has a copy of `make_session`, which outlives the sessions that it makes.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(Options options,
                                                        const MakeSession& make_session);
  // Cancels the calls that are left.
  ~Listener();

  int port() const { return port_; }

  // Stops listening, tells clients to go elsewhere, and waits up to `timeout` for their calls to
  // finish.
  void Drain(absl::Duration timeout);

 private:
  class Threads;  // It keeps Boost's heavy headers out of this one.

  Listener(std::unique_ptr<Threads> threads, int port);

  const std::unique_ptr<Threads> threads_;
  const int port_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_NET_LISTENER_H_
