#ifndef RAGTIME_SERVER_HTTP_LISTENER_H_
#define RAGTIME_SERVER_HTTP_LISTENER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"

namespace httplib {
class Server;
}

namespace ragtime {

// Answers GET requests, on threads of its own, until it is destroyed.
class HttpListener {
 public:
  struct Get {
    std::vector<std::string> groups;  // What the route's pattern captured.
    std::string authorization;
  };
  struct Reply {
    int status;
    std::string body;
    std::string content_type = "application/json";
  };
  // By a regular expression for the whole path.
  using Routes = std::map<std::string, std::function<Reply(const Get&)>>;

  // Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<HttpListener>> Open(const std::string& host, int port,
                                                            const Routes& routes);
  ~HttpListener();

  int port() const { return port_; }

 private:
  HttpListener(std::unique_ptr<httplib::Server> server, int port);

  const std::unique_ptr<httplib::Server> server_;
  const int port_;
  std::thread listener_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_LISTENER_H_
