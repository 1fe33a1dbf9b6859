#include "server/net/connection.h"

#include <boost/asio/post.hpp>

namespace ragtime {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

Connection::Connection(Loop& loop, tcp::socket socket, const TlsContext& tls,
                       Clock::time_point expiry)
    : loop_(loop),
      socket_(std::move(socket)),
      stream_(socket_.native_handle(), tls, loop.protocol),
      timer_(loop.io),
      expiry_(expiry) {}

void Connection::Start(Loop& loop, tcp::socket socket, const TlsContext& tls,
                       Clock::time_point expiry) {
  const std::shared_ptr<Connection> self(new Connection(loop, std::move(socket), tls, expiry));
  self->place_ = loop.open.insert(loop.open.end(), self);
  self->session_ = loop.make_session(
      [weak = self->weak_from_this(), executor = loop.executor](std::function<void()> task) {
        executor([weak, task = std::move(task)] {
          const std::shared_ptr<Connection> connection = weak.lock();
          if (connection == nullptr) return;
          task();
          connection->Flush();
        });
      });
  self->AwaitInput(ByteStream::Stop::kDone);
  self->FlushSoon();
}

void Connection::Stop() {
  if (session_) session_->Stop(Clock::now());
  if (std::exchange(lingers_to_the_end_, false)) WakeAt(Clock::now());
  FlushSoon();
}

void Connection::Evict() {
  const std::shared_ptr<Connection> self = shared_from_this();
  if (session_) session_->RefuseNewCalls();
  Flush();
  Close();
}

void Connection::Read() {
  if (!socket_.is_open()) return;
  const size_t wanted =
      session_ ? std::max(session_->wanted_bytes(), Session::kLeastRead) : SIZE_MAX;
  const ByteStream::Transfer read = stream_.Read(absl::MakeSpan(loop_.input).subspan(0, wanted));
  const bool is_sound =
      !session_ || session_->Receive({loop_.input.data(), read.bytes}, Clock::now());
  if (!is_sound || read.stop == ByteStream::Stop::kClosed) return Close();
  loop_.open.splice(loop_.open.end(), loop_.open, place_);
  Flush();

  // A client that sends and never reads would otherwise pile up the answers.
  is_read_paused_ = session_ && session_->IsBackedUp();
  if (!is_read_paused_) AwaitInput(read.stop);
}

// Each connection gets one read at a time, so a large upload cannot keep the others waiting.
void Connection::AwaitInput(ByteStream::Stop stop) {
  const bool tls_must_write = stop == ByteStream::Stop::kAwaitWritable;
  socket_.async_wait(tls_must_write ? tcp::socket::wait_write : tcp::socket::wait_read,
                     [self = shared_from_this()](error_code /*error*/) { self->Read(); });
}

// Other connections have their turn first.
void Connection::FlushSoon() {
  if (std::exchange(is_flush_due_, true)) return;
  asio::post(loop_.io, [self = shared_from_this()] {
    self->is_flush_due_ = false;
    self->Flush();
  });
}

void Connection::Flush() {
  constexpr size_t kFullWrite = 32 << 10;
  if (!session_) return;
  WakeAt(std::min(session_->wake_time(), expiry_));
  if (!unsent_.empty()) return;
  if (!stream_.is_established()) {
    if (session_->IsOver()) Close();
    return;
  }

  loop_.output.clear();
  session_->Send(loop_.output);
  const bool has_more = loop_.output.size() >= kFullWrite;
  if (!loop_.output.empty()) Write(loop_.output);
  if (!session_) return;
  WakeAt(session_->wake_time());
  if (!unsent_.empty()) return;
  if (is_read_paused_ && !session_->IsBackedUp()) {
    is_read_paused_ = false;
    AwaitInput(ByteStream::Stop::kDone);
  }
  if (has_more) return FlushSoon();
  if (session_->IsOver()) Linger();
}

void Connection::Write(std::string_view bytes) {
  const ByteStream::Transfer written = stream_.Write(bytes);
  if (written.stop == ByteStream::Stop::kDone) {
    loop_.open.splice(loop_.open.end(), loop_.open, place_);
    return;
  }
  if (written.stop != ByteStream::Stop::kAwaitWritable) return Close();
  unsent_ = bytes.substr(written.bytes);
  socket_.async_wait(tcp::socket::wait_write, [self = shared_from_this()](error_code /*error*/) {
    if (!self->session_) return;
    self->Write(std::exchange(self->unsent_, {}));
    self->Flush();
  });
}

// A byte that arrived after the socket had closed would reset the connection, and the end of the
// last reply would be lost. So the socket stays open, and is read, until that has been delivered.
void Connection::Linger() {
  lingers_to_the_end_ = session_->LeftInputUnread();
  session_.reset();
  stream_.EndWriting();
  if (std::exchange(is_read_paused_, false)) AwaitInput(ByteStream::Stop::kDone);
  expiry_ = Clock::now() + std::chrono::seconds(10);
  WakeAt(Clock::now());
}

void Connection::WakeAt(Clock::time_point time) {
  if (time >= wake_time_) return;
  wake_time_ = time;
  timer_.expires_at(time);
  timer_.async_wait([self = shared_from_this()](error_code error) {
    if (!error) self->OnTime();
  });
}

void Connection::OnTime() {
  const Clock::time_point now = Clock::now();
  wake_time_ = Clock::time_point::max();
  if (!socket_.is_open()) return;
  if (!session_) {
    if (now >= expiry_ || (!lingers_to_the_end_ && stream_.IsDelivered())) return Close();
    return WakeAt(lingers_to_the_end_ ? expiry_ : now + std::chrono::milliseconds(10));
  }
  if (now >= expiry_) {
    expiry_ = Clock::time_point::max();
    session_->GoAway(now);
  }
  session_->OnTime(now);
  // A client that never finishes its handshake could not be told to go away.
  if (!stream_.is_established() && session_->RefusesNewCalls()) return Close();
  if (session_->HasGivenUp()) return Close();
  Flush();
}

void Connection::Close() {
  if (!socket_.is_open()) return;
  session_.reset();
  error_code ignored;
  socket_.close(ignored);
  timer_.cancel();
  loop_.open.erase(place_);
  loop_.on_closed();
}

}  // namespace ragtime
