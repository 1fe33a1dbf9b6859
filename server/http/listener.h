#ifndef RAGTIME_SERVER_HTTP_LISTENER_H_
#define RAGTIME_SERVER_HTTP_LISTENER_H_

#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/http/message.h"

namespace ragtime {

// Serves HTTP/1.1 on one port until it is destroyed. One thread of its own serves all connections
// and never waits for a client, so routes must be quick.
class HttpListener {
 public:
  // A connection takes at most about this much memory while its request arrives.
  static constexpr int64_t kBytesPerConnection = 20 << 10;

  // Port 0 picks a free one. A connection past the limit takes the place of the oldest, so that
  // slow clients never keep a probe out.
  static absl::StatusOr<std::unique_ptr<HttpListener>> Open(const std::string& host, int port,
                                                            int64_t max_connections,
                                                            const HttpRoutes& routes);
  // Closes the connections at once.
  ~HttpListener();

  int port() const { return port_; }

 private:
  class Loop;  // It keeps Boost's heavy headers in one source file.

  HttpListener(std::unique_ptr<Loop> loop, int port);

  const std::unique_ptr<Loop> loop_;
  const int port_;
  std::jthread thread_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_LISTENER_H_
