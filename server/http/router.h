#ifndef RAGTIME_SERVER_HTTP_ROUTER_H_
#define RAGTIME_SERVER_HTTP_ROUTER_H_

#include <re2/re2.h>

#include <list>

#include "server/http/message.h"

namespace ragtime {

// Finds the route for a request, and answers with the right error if there is none.
class HttpRouter {
 public:
  explicit HttpRouter(const HttpRoutes& routes);

  // `target` is as the request line has it, with any query.
  HttpReply Answer(std::string_view method, std::string_view target,
                   std::string_view authorization) const;

 private:
  struct Route {
    // Paths are matched as bytes, since they need not be UTF-8.
    Route(const std::string& pattern, HttpRoutes::mapped_type answer)
        : pattern(pattern, RE2::Latin1), answer(std::move(answer)) {}

    const RE2 pattern;
    const HttpRoutes::mapped_type answer;
  };

  std::list<Route> routes_;  // An RE2 cannot be moved.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_ROUTER_H_
