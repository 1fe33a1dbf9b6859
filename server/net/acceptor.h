#ifndef RAGTIME_SERVER_NET_ACCEPTOR_H_
#define RAGTIME_SERVER_NET_ACCEPTOR_H_

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <functional>
#include <list>
#include <string>

#include "absl/status/statusor.h"

namespace ragtime {

// Accepts the connections to one port, and survives a lack of descriptors. Once its io_context
// runs, only that thread may use it.
class Acceptor {
 public:
  struct Events {
    // Takes over the descriptor of a new connection. Its socket does not block.
    std::function<void(const boost::asio::ip::tcp&, int descriptor)> on_connection;
    // Accepting has failed, so the owner should close a connection that it can spare.
    std::function<void()> on_shortage;
    // Accepting has failed for a second on end, or works again after that. It may be empty.
    std::function<void(bool is_accepting)> on_change;
  };

  Acceptor(boost::asio::io_context& io, Events events) : io_(io), events_(std::move(events)) {}

  // Listens on each of the host's addresses that this machine has, and returns the port. Port 0
  // picks a free one. Both 0.0.0.0 and :: stand for all addresses, of IPv4 and of IPv6.
  absl::StatusOr<int> Listen(const std::string& host, int port);
  // Accepts the connections that are waiting, and then stops listening.
  void Close();

 private:
  struct Port {
    boost::asio::ip::tcp protocol;
    boost::asio::ip::tcp::acceptor socket;
    boost::asio::steady_timer pause;
  };

  boost::system::error_code ListenOn(const boost::asio::ip::tcp::endpoint& endpoint);
  // Accepts one connection. Returns 0 or the error's number.
  int AcceptOne(Port& port);
  void Accept(Port& port);

  boost::asio::io_context& io_;
  const Events events_;
  std::list<Port> ports_;
  int failures_ = 0;  // In a row.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_NET_ACCEPTOR_H_
