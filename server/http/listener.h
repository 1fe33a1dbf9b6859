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
  // Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<HttpListener>> Open(const std::string& host, int port,
                                                            const HttpRoutes& routes);
  // Closes the connections at once.
  ~HttpListener();

  int port() const { return port_; }

 private:
  class Acceptor;  // It keeps Boost's heavy headers in one source file.

  HttpListener(std::unique_ptr<Acceptor> acceptor, int port);

  const std::unique_ptr<Acceptor> acceptor_;
  const int port_;
  std::jthread thread_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_LISTENER_H_
