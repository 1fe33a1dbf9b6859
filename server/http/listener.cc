#include "server/http/listener.h"

#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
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

// Most of the process's descriptors are left for gRPC and for the models' files.
size_t MaxConnections() {
  rlimit descriptors = {};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<size_t>(descriptors.rlim_cur / 8, 1, 1024);
}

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

class HttpListener::Acceptor {
 public:
  explicit Acceptor(const HttpRoutes& routes) : router_(routes) {}

  // Listens on the first of the host's addresses that it can, and returns the port.
  absl::StatusOr<int> Listen(const std::string& host, int port) {
    error_code error;
    const auto addresses =
        tcp::resolver(io_).resolve(host, std::to_string(port), tcp::resolver::passive, error);
    for (const auto& address : addresses) {
      error = ListenOn(address.endpoint());
      if (!error) return acceptor_.local_endpoint(error).port();
    }
    return Error(absl::StatusCode::kUnavailable, "cannot listen on port {} of {:?}: {}", port, host,
                 error.message());
  }

  void Run() {
    Accept();
    io_.run();
  }

  // Any thread may call this.
  void Stop() { io_.stop(); }

 private:
  error_code ListenOn(const tcp::endpoint& endpoint) {
    error_code error;
    acceptor_ = tcp::acceptor(io_);
    acceptor_.open(endpoint.protocol(), error);
    if (!error) acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
    // The host "::" then takes IPv4 too.
    if (!error && endpoint.address().is_v6()) acceptor_.set_option(asio::ip::v6_only(false), error);
    if (!error) acceptor_.bind(endpoint, error);
    if (!error) acceptor_.listen(tcp::acceptor::max_listen_connections, error);
    return error;
  }

  void Accept() { acceptor_.async_accept(std::bind_front(&Acceptor::OnAccepted, this)); }

  // A new connection takes the place of the oldest, so that slow clients never keep a probe out.
  void OnAccepted(error_code error, tcp::socket socket) {
    if (error) {
      // The usual cause is a lack of descriptors. Linux reports that even if no client waits, so
      // the pause also lets the connection that took the last one be answered.
      pause_.expires_after(std::chrono::milliseconds(10));
      pause_.async_wait([this](error_code /*error*/) {
        if (!open_.empty()) open_.front()->Close();
        Accept();
      });
      return;
    }
    if (open_.size() >= max_connections_) open_.front()->Close();
    socket.set_option(tcp::no_delay(true), error);
    std::make_shared<Connection>(std::move(socket), router_, open_)->ReadRequest();
    Accept();
  }

  const HttpRouter router_;
  const size_t max_connections_ = MaxConnections();
  Connection::List open_;  // It must outlive `io_`, whose pending operations own the connections.
  asio::io_context io_{/*concurrency_hint=*/1};
  tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
};

absl::StatusOr<std::unique_ptr<HttpListener>> HttpListener::Open(const std::string& host, int port,
                                                                 const HttpRoutes& routes) {
  auto acceptor = std::make_unique<Acceptor>(routes);
  RAGTIME_ASSIGN_OR_RETURN(const int bound, acceptor->Listen(host, port));
  return std::unique_ptr<HttpListener>(new HttpListener(std::move(acceptor), bound));
}

HttpListener::HttpListener(std::unique_ptr<Acceptor> acceptor, int port)
    : acceptor_(std::move(acceptor)), port_(port), thread_([this] { acceptor_->Run(); }) {}

HttpListener::~HttpListener() { acceptor_->Stop(); }

}  // namespace ragtime
