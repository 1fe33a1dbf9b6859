#include "server/http/router.h"

#include <boost/url/parse.hpp>
#include <boost/url/url_view.hpp>

#include "base/status.h"

namespace ragtime {

HttpRouter::HttpRouter(const HttpRoutes& routes) {
  for (const auto& [pattern, answer] : routes) routes_.emplace_back(pattern, answer);
}

HttpReply HttpRouter::Answer(std::string_view method, std::string_view target,
                             std::string_view authorization) const {
  const auto url = boost::urls::parse_uri_reference(target);
  if (!url) {
    return HttpReply::Error(
        400, fmt::format("{} is not a valid URL: percent-encode it", Quoted(target)));
  }
  const std::string path = url->path();
  for (const Route& route : routes_) {
    std::vector<re2::StringPiece> matches(1 + route.pattern.NumberOfCapturingGroups());
    if (!route.pattern.Match(path, 0, path.size(), RE2::ANCHOR_BOTH, matches.data(),
                             static_cast<int>(matches.size()))) {
      continue;
    }
    if (method != "GET" && method != "HEAD") {
      return HttpReply::Error(405, fmt::format("{} takes only GET and HEAD", Quoted(path)));
    }
    HttpGet get = {.authorization = std::string(authorization)};
    for (size_t i = 1; i < matches.size(); ++i) get.groups.emplace_back(matches[i]);
    return route.answer(get);
  }
  return HttpReply::Error(404, fmt::format("this port has no route {}", Quoted(path)));
}

}  // namespace ragtime
