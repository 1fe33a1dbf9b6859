#include "server/net/acceptor.h"

#include <sys/socket.h>

#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <set>

#include "base/status.h"

namespace ragtime {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

absl::StatusOr<int> Acceptor::Listen(const std::string& host, int port) {
  const bool is_any = host == "0.0.0.0" || host == "::";
  error_code error;
  std::set<asio::ip::address> addresses;
  if (is_any) {
    addresses = {asio::ip::address_v4::any(), asio::ip::address_v6::any()};
  } else {
    for (const auto& found : tcp::resolver(io_).resolve(host, "0", tcp::resolver::passive, error)) {
      addresses.insert(found.endpoint().address());
    }
  }
  int bound = port;
  for (const asio::ip::address& address : addresses) {
    error = ListenOn({address, static_cast<uint16_t>(bound)});
    if (error == asio::error::address_in_use) break;
    if (!error) bound = ports_.back().socket.local_endpoint().port();
  }
  if (ports_.empty() || error == asio::error::address_in_use) {
    return Error(absl::StatusCode::kUnavailable, "cannot listen on port {} of {:?}: {}", bound,
                 host, error.message());
  }
  for (Port& each : ports_) asio::post(io_, [this, &each] { Accept(each); });
  return bound;
}

error_code Acceptor::ListenOn(const tcp::endpoint& endpoint) {
  error_code error;
  tcp::acceptor socket(io_);
  socket.open(endpoint.protocol(), error);
  if (!error) socket.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error && endpoint.address().is_v6()) socket.set_option(asio::ip::v6_only(true), error);
  // Connections inherit these two.
  if (!error) socket.set_option(tcp::no_delay(true), error);
  if (!error) socket.set_option(tcp::acceptor::keep_alive(true), error);
  if (!error) socket.native_non_blocking(true, error);
  if (!error) socket.bind(endpoint, error);
  if (!error) socket.listen(tcp::acceptor::max_listen_connections, error);
  if (!error) ports_.push_back({endpoint.protocol(), std::move(socket), asio::steady_timer(io_)});
  return error;
}

void Acceptor::Close() {
  for (Port& port : ports_) {
    for (int left = SOMAXCONN; left > 0 && AcceptOne(port) == 0;) --left;
    error_code ignored;
    port.socket.close(ignored);
  }
}

int Acceptor::AcceptOne(Port& port) {
  const int descriptor =
      accept4(port.socket.native_handle(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (descriptor < 0) return errno;
  events_.on_connection(port.protocol, descriptor);
  return 0;
}

void Acceptor::Accept(Port& port) {
  constexpr std::chrono::milliseconds kPause{10};
  constexpr int kFailuresInASecond = 100;
  if (!port.socket.is_open()) return;
  const int error = AcceptOne(port);
  if (error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM) {
    if (++failures_ == kFailuresInASecond && events_.on_change) events_.on_change(false);
    // The pause lets the connection that took the last descriptor be answered before it is closed.
    port.pause.expires_after(kPause);
    port.pause.async_wait([this, &port](error_code /*error*/) {
      events_.on_shortage();
      Accept(port);
    });
    return;
  }
  if (std::exchange(failures_, 0) >= kFailuresInASecond && events_.on_change)
    events_.on_change(true);
  port.socket.async_wait(tcp::acceptor::wait_read, [this, &port](error_code) { Accept(port); });
}

}  // namespace ragtime
