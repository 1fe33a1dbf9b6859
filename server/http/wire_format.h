// The syntax of HTTP/1.1. Boost.Beast does the parsing, and its heavy headers stay out of this one.

#ifndef RAGTIME_SERVER_HTTP_WIRE_FORMAT_H_
#define RAGTIME_SERVER_HTTP_WIRE_FORMAT_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/http/message.h"

namespace ragtime {

// Parses one request.
class HttpParser {
 public:
  HttpParser();
  ~HttpParser();

  // `bytes` is the whole head, with the empty line at its end.
  absl::StatusOr<HttpHead> ReadHead(std::string_view bytes);
  // Takes from the front of `bytes` as much of the body as it can, and appends that to `body`,
  // without the framing of chunks. The next call must start with the bytes that are left.
  absl::Status ReadBody(std::string_view& bytes, std::string& body);
  bool is_done() const;

 private:
  class Events;

  const std::unique_ptr<Events> events_;
};

// Returns all that comes before the reply's body.
std::string HeadOf(const HttpReply& reply, bool keeps_alive);
// Does the same for a stream of server-sent events. If the connection stays open, they go in
// chunks.
std::string HeadOfEvents(bool keeps_alive);

// An empty chunk ends a body.
Reply AsChunk(Reply bytes);
// The data must be one line.
Reply AsEvent(Reply data);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_WIRE_FORMAT_H_
