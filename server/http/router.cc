#include "server/http/router.h"

#include <re2/re2.h>

#include <boost/url/parse.hpp>
#include <boost/url/url_view.hpp>
#include <set>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace ragtime {

struct HttpRouter::Compiled {
  // Paths are matched as bytes, since they need not be UTF-8.
  explicit Compiled(const HttpRoute& route)
      : route(route), pattern("(?s)" + route.pattern, RE2::Latin1) {}

  const HttpRoute route;
  const RE2 pattern;
};

HttpRouter::HttpRouter(const HttpRoutes& routes) : routes_(routes.begin(), routes.end()) {}

HttpRouter::~HttpRouter() = default;

std::variant<HttpRouter::Match, HttpReply> HttpRouter::Find(const HttpHead& head) const {
  const auto url = boost::urls::parse_uri_reference(head.target);
  if (!url) {
    return ErrorReply(HttpApi::kOpenInference,
                      Invalid("{} is not a valid URL: percent-encode it", Quoted(head.target)));
  }
  const std::string path = url->path();
  const HttpRoute* first = nullptr;  // Of those that match the path.
  std::set<std::string> methods;
  for (const auto& [route, pattern] : routes_) {
    std::vector<re2::StringPiece> groups(1 + pattern.NumberOfCapturingGroups());
    // A later pattern that fits too is a wider one, such as that for any model's name.
    if ((first != nullptr && first->pattern != route.pattern) ||
        !pattern.Match(path, 0, path.size(), RE2::ANCHOR_BOTH, groups.data(),
                       static_cast<int>(groups.size()))) {
      continue;
    }
    if (route.method == (head.method == "HEAD" ? "GET" : head.method)) {
      Match match = {&route, {.groups = {groups.begin() + 1, groups.end()}}};
      for (const auto& parameter : url->params()) {
        if (parameter.key == "model") match.request.model = parameter.value;
      }
      return match;
    }
    first = &route;
    methods.insert(route.method);
    if (route.method == "GET") methods.insert("HEAD");
  }

  if (first == nullptr) {
    return ErrorReply(HttpApi::kOpenInference, 404, "this port has no route " + Quoted(path));
  }
  HttpReply reply =
      ErrorReply(first->api, 405, Quoted(path) + " takes only " + absl::StrJoin(methods, " and "));
  reply.fields["Allow"] = absl::StrJoin(methods, ", ");
  return reply;
}

}  // namespace ragtime
