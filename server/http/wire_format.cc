#include "server/http/wire_format.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/version.hpp>

#include "absl/time/clock.h"
#include "base/status.h"

namespace ragtime {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using boost::beast::iequals;
using View = boost::beast::string_view;

constexpr std::pair<const char*, std::string HttpHead::*> kFields[] = {
    {"authorization", &HttpHead::authorization},
    {"content-encoding", &HttpHead::content_encoding},
    {"expect", &HttpHead::expect},
    {"host", &HttpHead::host},
    {"inference-header-content-length", &HttpHead::json_bytes},
    {"origin", &HttpHead::origin},
    {"ragtime-priority", &HttpHead::priority},
    {"ragtime-timeout", &HttpHead::timeout},
    {"transfer-encoding", &HttpHead::transfer_encoding}};

std::string StartOfHead(int status, bool keeps_alive) {
  const std::string_view reason = http::obsolete_reason(http::int_to_status(status));
  return fmt::format(
      "HTTP/1.1 {} {}\r\nDate: {}\r\nX-Content-Type-Options: nosniff\r\n{}", status, reason,
      absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::Now(), absl::UTCTimeZone()),
      keeps_alive ? "" : "Connection: close\r\n");
}

}  // namespace

class HttpParser::Events final : public http::basic_parser</*isRequest=*/true> {
 public:
  HttpHead head;
  std::string* body = nullptr;  // It is null until the head has been read.

 private:
  void on_request_impl(http::verb /*verb*/, View method, View target, int version,
                       error_code& /*error*/) override {
    head.method = method;
    head.target = target;
    head.keeps_alive = version == 11;
  }

  // RFC 9110 gives a repeated field the meaning of one list. Fields after a body are ignored.
  void on_field_impl(http::field /*known*/, View name, View value, error_code& /*error*/) override {
    for (const auto& [wanted, member] : kFields) {
      if (body != nullptr || !iequals(name, wanted)) continue;
      if (!(head.*member).empty()) head.*member += ", ";
      (head.*member).append(value.data(), value.size());
    }
  }

#if BOOST_VERSION >= 109000  // Earlier versions pass the fields after a body to on_field_impl.
  void on_trailer_field_impl(http::field /*known*/, View /*name*/, View /*value*/,
                             error_code& /*error*/) override {}
#endif

  size_t on_body_impl(View bytes, error_code& /*error*/) override {
    body->append(bytes.data(), bytes.size());
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, View bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int /*status*/, View /*reason*/, int /*version*/,
                        error_code& /*error*/) override {}
  void on_header_impl(error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*size*/,
                         error_code& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, View /*extensions*/,
                            error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}
};

HttpParser::HttpParser() : events_(std::make_unique<Events>()) {
  // The session has the limits.
  events_->header_limit(UINT32_MAX);
  events_->body_limit(boost::none);
}

HttpParser::~HttpParser() = default;

absl::StatusOr<HttpHead> HttpParser::ReadHead(std::string_view bytes) {
  error_code error;
  events_->put(boost::asio::buffer(bytes), error);
  if (error) return Invalid("the request is not HTTP/1.1: {}", error.message());
  HttpHead head = std::move(events_->head);
  // Beast would take such a body for the next request.
  if (!head.transfer_encoding.empty() && !iequals(head.transfer_encoding, "chunked")) {
    return Invalid("Transfer-Encoding is {}, but can only be chunked",
                   Quoted(head.transfer_encoding));
  }
  head.keeps_alive = head.keeps_alive && events_->keep_alive();
  if (!events_->chunked()) {
    head.body_bytes = std::min<uint64_t>(events_->content_length().value_or(0), INT64_MAX);
  }
  return head;
}

absl::Status HttpParser::ReadBody(std::string_view& bytes, std::string& body) {
  events_->body = &body;
  error_code error;
  while (!error && !bytes.empty() && !is_done()) {
    bytes.remove_prefix(events_->put(boost::asio::buffer(bytes), error));
  }
  // Newer versions give up on a chunk's header that has not yet ended, but the session has the
  // limit.
  const bool is_unfinished =
      error == http::error::bad_chunk_extension && bytes.find('\n', 2) == std::string_view::npos;
  if (!error || error == http::error::need_more || is_unfinished) return absl::OkStatus();
  return Invalid("the request's body is not HTTP/1.1: {}", error.message());
}

bool HttpParser::is_done() const { return events_->is_done(); }

std::string HeadOf(const HttpReply& reply, bool keeps_alive) {
  std::string head = StartOfHead(reply.status, keeps_alive) +
                     fmt::format("Content-Length: {}\r\n", reply.body.size());
  if (!reply.fields.contains("Content-Type")) head += "Content-Type: application/json\r\n";
  for (const auto& [name, value] : reply.fields) head += fmt::format("{}: {}\r\n", name, value);
  return head + "\r\n";
}

// Without the last field, nginx would hold the events back.
std::string HeadOfEvents(bool keeps_alive) {
  return StartOfHead(200, keeps_alive) + (keeps_alive ? "Transfer-Encoding: chunked\r\n" : "") +
         "Content-Type: text/event-stream\r\nCache-Control: no-cache\r\nX-Accel-Buffering: "
         "no\r\n\r\n";
}

Reply AsChunk(Reply bytes) {
  Reply chunk(fmt::format("{:x}\r\n", bytes.size()));
  chunk.Append(std::move(bytes));
  chunk.Append(Reply("\r\n"));
  return chunk;
}

Reply AsEvent(Reply data) {
  Reply event("data: ");
  event.Append(std::move(data));
  event.Append(Reply("\n\n"));
  return event;
}

}  // namespace ragtime
