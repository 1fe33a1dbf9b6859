#ifndef RAGTIME_SERVER_NET_CONNECTION_H_
#define RAGTIME_SERVER_NET_CONNECTION_H_

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>
#include <memory>
#include <string>

#include "server/net/byte_stream.h"
#include "server/net/session.h"

namespace ragtime {

// Moves bytes between one socket and its Session. Only its loop's thread may use it.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Clock = Session::Clock;

  // What the connections of one thread share.
  struct Loop {
    boost::asio::io_context io{/*concurrency_hint=*/1};
    Executor executor;
    MakeSession make_session;
    const char* protocol = "";  // As in ByteStream.
    // These own the open connections. The first has been quiet for the longest time.
    std::list<std::shared_ptr<Connection>> open;
    std::function<void()> on_closed;
    // With these, a connection needs no buffers of its own.
    std::string input = std::string(256 << 10, '\0');
    std::string output;
  };

  // Serves the socket until it closes. The client is asked to reconnect at `expiry`.
  static void Start(Loop& loop, boost::asio::ip::tcp::socket socket, const TlsContext& tls,
                    Clock::time_point expiry);

  bool IsWorking() const { return session_ && session_->IsWorking(); }

  // Lets the calls that are under way finish, and then closes.
  void Stop();
  // Closes at once, after telling the client if it can. Its calls are cancelled.
  void Evict();

 private:
  Connection(Loop& loop, boost::asio::ip::tcp::socket socket, const TlsContext& tls,
             Clock::time_point expiry);

  void Read();
  void AwaitInput(ByteStream::Stop stop);
  // Sends what the session has, and sets the timer. Every use of the session is followed by this.
  void Flush();
  void FlushSoon();
  void Write(std::string_view bytes);
  void Linger();
  void WakeAt(Clock::time_point time);
  void OnTime();
  void Close();

  Loop& loop_;
  std::list<std::shared_ptr<Connection>>::iterator place_;
  boost::asio::ip::tcp::socket socket_;
  ByteStream stream_;
  boost::asio::steady_timer timer_;
  Clock::time_point wake_time_ = Clock::time_point::max();  // That of the timer.
  Clock::time_point expiry_;                                // Later, the end of lingering.
  std::unique_ptr<Session> session_;  // It is gone once the connection lingers or has closed.
  std::string unsent_;
  bool is_read_paused_ = false;
  bool lingers_to_the_end_ = false;  // Until the client closes, or `expiry_`.
  bool is_flush_due_ = false;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_NET_CONNECTION_H_
