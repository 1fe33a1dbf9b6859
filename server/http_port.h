#ifndef SERVER_HTTP_PORT_H_
#define SERVER_HTTP_PORT_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"

namespace httplib {
class Server;
}

namespace ragtime {

// Answers GET requests for a few fixed paths, on threads of its own, until it is destroyed.
class HttpPort {
 public:
  struct Reply {
    int status;
    std::string body;
    std::string content_type = "application/json";
  };
  using Routes = std::map<std::string, std::function<Reply()>>;

  // Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<HttpPort>> Open(const std::string& host, int port,
                                                        const Routes& routes);
  ~HttpPort();

  int port() const { return port_; }

 private:
  HttpPort(std::unique_ptr<httplib::Server> server, int port);

  const std::unique_ptr<httplib::Server> server_;
  const int port_;
  std::thread listener_;
};

}  // namespace ragtime

#endif  // SERVER_HTTP_PORT_H_
