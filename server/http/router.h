#ifndef RAGTIME_SERVER_HTTP_ROUTER_H_
#define RAGTIME_SERVER_HTTP_ROUTER_H_

#include <list>
#include <optional>
#include <variant>

#include "server/http/message.h"

namespace ragtime {

// Finds the route for a request. It is thread-safe.
class HttpRouter {
 public:
  struct Match {
    const HttpRoute* route;
    HttpRequest request;  // It has only what the path and the query say.
  };

  explicit HttpRouter(const HttpRoutes& routes);
  ~HttpRouter();

  // Returns the error to answer with if there is no such route.
  std::variant<Match, HttpReply> Find(const HttpHead& head) const;

 private:
  struct Compiled;

  std::list<Compiled> routes_;  // An RE2 cannot be moved.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_ROUTER_H_
