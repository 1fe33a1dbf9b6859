// What a route gets from an HTTP request, and what it answers.

#ifndef RAGTIME_SERVER_HTTP_MESSAGE_H_
#define RAGTIME_SERVER_HTTP_MESSAGE_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/reply.h"

namespace ragtime {

class Codec;

// A request's first line, and the fields of its header that Ragtime reads.
struct HttpHead {
  std::string method;
  std::string target;
  bool keeps_alive = false;
  std::optional<int64_t> body_bytes;  // A body that comes in chunks has no known size.

  std::string authorization;
  std::string content_encoding;
  std::string expect;
  std::string host;
  std::string json_bytes;  // Inference-Header-Content-Length.
  std::string origin;
  std::string priority;  // Ragtime-Priority.
  std::string timeout;   // Ragtime-Timeout.
  std::string transfer_encoding;
};

using HttpFields = std::map<std::string, std::string>;

struct HttpRequest {
  std::vector<std::string> groups;  // What the route's pattern captured.
  std::string model;                // From the query, as in /embed?model=minilm.
  uint64_t priority = 0;
  std::optional<int64_t> json_bytes;  // If it is given, binary tensors follow the body's JSON.
  std::string body;                   // A route that runs a model leaves the body to its codec.
  // A codec may add to these fields of its reply's header.
  std::shared_ptr<HttpFields> reply_fields = std::make_shared<HttpFields>();
};

struct HttpReply {
  Reply body;
  int status = 200;
  HttpFields fields;  // Without a Content-Type, the body is JSON.
};

// Each family of clients expects errors in a form of its own.
enum class HttpApi { kOpenInference, kOpenAi, kTextEmbeddings, kCohere };

HttpReply ErrorReply(HttpApi api, const absl::Status& error);
HttpReply ErrorReply(HttpApi api, int status, std::string_view message);

struct HttpRoute {
  // guard.h says what each kind of route asks of its callers.
  enum class Kind { kProbe, kPage, kMetadata, kInference };
  // Any thread may call this, once.
  using Respond = std::function<void(absl::StatusOr<HttpReply>)>;

  std::string method;   // "GET" stands for HEAD too.
  std::string pattern;  // This regular expression must match the whole path, once it is decoded.
  Kind kind;
  HttpApi api = HttpApi::kOpenInference;

  // A route has one of these three. The first two run on a network's thread, and must be quick.
  std::function<absl::StatusOr<HttpReply>(const HttpRequest&)> answer;
  std::function<void(const HttpRequest&, const Respond&)> answer_later;
  std::function<std::unique_ptr<Codec>(const HttpRequest&)> make_codec;
};

// The first route that matches is taken.
using HttpRoutes = std::vector<HttpRoute>;

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_MESSAGE_H_
