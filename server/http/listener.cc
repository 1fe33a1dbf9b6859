#include "server/http/listener.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <list>

#include "absl/time/clock.h"
#include "base/status.h"
#include "server/http/router.h"
#include "server/net/acceptor.h"

namespace ragtime {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t kMaxHeaderBytes = 16 << 10;
// A client has this long to send a request, and as long again to take the reply, however it spreads
// the bytes over that time.
constexpr std::chrono::seconds kRequestTime{10};

// Answers one request after another. Its pending operations keep it alive.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  // The open connections, starting with the one whose deadline comes first.
  using List = std::list<Connection*>;

  Connection(tcp::socket socket, const HttpRouter& router, List& open)
      : socket_(std::move(socket)),
        deadline_(socket_.get_executor()),
        router_(router),
        open_(open),
        place_(open.insert(open.end(), this)) {}
  ~Connection() { Close(); }

  // Beast's parser could take a header in pieces, but would then have to keep all its fields.
  // Reading the whole header first bounds the memory of a slow client.
  void ReadRequest() {
    RestartDeadline();
    asio::async_read_until(socket_, asio::dynamic_buffer(received_, kMaxHeaderBytes), "\r\n\r\n",
                           std::bind_front(&Connection::OnHeader, shared_from_this()));
  }

  // Frees the descriptor, and makes any pending operation fail.
  void Close() {
    if (!socket_.is_open()) return;
    open_.erase(place_);
    error_code ignored;
    socket_.close(ignored);
  }

 private:
  enum class Then { kKeepAlive, kClose };

  void RestartDeadline() {
    open_.splice(open_.end(), open_, place_);
    deadline_.expires_after(kRequestTime);
    deadline_.async_wait([weak = weak_from_this()](error_code error) {
      const std::shared_ptr<Connection> self = weak.lock();
      if (!error && self != nullptr) self->Close();
    });
  }

  void OnHeader(error_code error, size_t header_bytes) {
    if (error == asio::error::not_found) {
      Refuse(431, fmt::format("the request's header is over {} bytes", kMaxHeaderBytes));
      return;
    }
    if (error) return;

    http::request_parser<http::empty_body> parser;
    parser.header_limit(kMaxHeaderBytes);
    parser.body_limit(UINT64_MAX);  // The body is never read.
    parser.put(asio::buffer(received_.data(), header_bytes), error);
    received_.erase(0, header_bytes);
    if (error) {
      Refuse(400, "the request is not HTTP/1.1: " + error.message());
      return;
    }
    if (!parser.is_done()) {
      Refuse(413, "this port takes no request with a body. For inference, use the gRPC port");
      return;
    }

    const auto& request = parser.get();
    HttpReply reply = router_.Answer(request.method_string(), request.target(),
                                     request[http::field::authorization]);
    const bool stays_open = request.version() == 11 && request.keep_alive();
    Send(std::move(reply), /*with_body=*/request.method() != http::verb::head,
         stays_open ? Then::kKeepAlive : Then::kClose);
  }

  // It is not known where the next request would start, so the connection ends.
  void Refuse(int status, std::string_view reason) {
    Send(HttpReply::Error(status, reason), /*with_body=*/true, Then::kClose);
  }

  void Send(HttpReply reply, bool with_body, Then then) {
    if (!socket_.is_open()) return;
    RestartDeadline();
    response_ = {};
    response_.result(reply.status);
    response_.set(http::field::content_type, reply.content_type);
    // RFC 9110 requires these three fields.
    response_.set(http::field::date,
                  absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::Now(), absl::UTCTimeZone()));
    if (reply.status == 401) response_.set(http::field::www_authenticate, "Bearer");
    if (reply.status == 405) response_.set(http::field::allow, "GET, HEAD");
    response_.keep_alive(then == Then::kKeepAlive);
    response_.content_length(reply.body.size());
    if (with_body) response_.body() = std::move(reply.body);
    http::async_write(socket_, response_, std::bind_front(&Connection::OnSent, shared_from_this()));
  }

  void OnSent(error_code error, size_t /*bytes*/) {
    if (error || !socket_.is_open()) return;
    const bool keeps_alive = response_.keep_alive();
    std::string().swap(response_.body());
    if (keeps_alive) {
      ReadRequest();
      return;
    }
    socket_.shutdown(tcp::socket::shutdown_send, error);
    DiscardUntilClosed();
  }

  // Closing a socket that has unread bytes resets the connection, and the client could then lose
  // the reply.
  void DiscardUntilClosed() {
    received_.resize(kMaxHeaderBytes);
    socket_.async_read_some(asio::buffer(received_),
                            [self = shared_from_this()](error_code error, size_t /*bytes*/) {
                              if (!error) self->DiscardUntilClosed();
                            });
  }

  tcp::socket socket_;
  asio::steady_timer deadline_;
  const HttpRouter& router_;
  List& open_;
  const List::iterator place_;  // It is valid while the socket is open.
  std::string received_;
  http::response<http::string_body> response_;
};

}  // namespace

class HttpListener::Loop {
 public:
  Loop(const HttpRoutes& routes, int64_t max_connections)
      : router_(routes), max_connections_(max_connections) {}

  absl::StatusOr<int> Listen(const std::string& host, int port) {
    return acceptor_.Listen(host, port);
  }
  void Run() { io_.run(); }
  // Any thread may call this.
  void Stop() { io_.stop(); }

 private:
  void Serve(const tcp& protocol, int descriptor) {
    if (std::ssize(open_) >= max_connections_) CloseOldest();
    tcp::socket socket(io_);
    if (error_code error; socket.assign(protocol, descriptor, error)) {
      close(descriptor);
      return;
    }
    std::make_shared<Connection>(std::move(socket), router_, open_)->ReadRequest();
  }

  void CloseOldest() {
    if (!open_.empty()) open_.front()->Close();
  }

  const HttpRouter router_;
  const int64_t max_connections_;
  Connection::List open_;  // It must outlive `io_`, whose pending operations own the connections.
  asio::io_context io_{/*concurrency_hint=*/1};
  Acceptor acceptor_{io_,
                     {.on_connection = std::bind_front(&Loop::Serve, this),
                      .on_shortage = std::bind_front(&Loop::CloseOldest, this)}};
};

absl::StatusOr<std::unique_ptr<HttpListener>> HttpListener::Open(const std::string& host, int port,
                                                                 int64_t max_connections,
                                                                 const HttpRoutes& routes) {
  auto loop = std::make_unique<Loop>(routes, max_connections);
  RAGTIME_ASSIGN_OR_RETURN(const int bound, loop->Listen(host, port));
  return std::unique_ptr<HttpListener>(new HttpListener(std::move(loop), bound));
}

HttpListener::HttpListener(std::unique_ptr<Loop> loop, int port)
    : loop_(std::move(loop)), port_(port), thread_([this] { loop_->Run(); }) {}

HttpListener::~HttpListener() { loop_->Stop(); }

}  // namespace ragtime
