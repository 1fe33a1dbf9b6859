// What a route gets from an HTTP request, and what it answers.

#ifndef RAGTIME_SERVER_HTTP_MESSAGE_H_
#define RAGTIME_SERVER_HTTP_MESSAGE_H_

#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ragtime {

struct HttpGet {
  std::vector<std::string> groups;  // What the route's pattern captured.
  std::string authorization;
};

struct HttpReply {
  // The body may quote a request's path, so bytes that are not UTF-8 are replaced.
  static HttpReply Json(int status, const nlohmann::ordered_json& body);
  // The body is {"error": message}, as in the Open Inference Protocol.
  static HttpReply Error(int status, std::string_view message);

  int status;
  std::string body;
  std::string content_type = "application/json";
};

// Each key is a regular expression that must match the whole path, after percent-decoding.
using HttpRoutes = std::map<std::string, std::function<HttpReply(const HttpGet&)>>;

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_MESSAGE_H_
