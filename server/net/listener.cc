#include "server/net/listener.h"

#include <pthread.h>

#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <deque>
#include <random>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "base/status.h"
#include "server/net/acceptor.h"
#include "server/net/connection.h"

namespace ragtime {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using Loop = Connection::Loop;
using Clock = Connection::Clock;

// The way into a loop from other threads, which may outlive it.
class Mailbox {
 public:
  explicit Mailbox(asio::io_context& io) : io_(&io) {}

  void Post(std::function<void()> task) {
    const absl::ReaderMutexLock lock(&mutex_);
    if (io_ != nullptr) asio::post(*io_, std::move(task));
  }

  void Close() {
    const absl::MutexLock lock(&mutex_);
    io_ = nullptr;
  }

 private:
  absl::Mutex mutex_;
  asio::io_context* io_ ABSL_GUARDED_BY(mutex_);
};

bool EvictQuietest(Loop& loop) {
  const auto found =
      std::ranges::find_if(loop.open, [](const auto& each) { return !each->IsWorking(); });
  if (found == loop.open.end()) return false;
  (*found)->Evict();
  return true;
}

}  // namespace

// The first thread accepts the connections, and deals them out to all threads in turn.
class Listener::Threads {
 public:
  Threads(Options options, const MakeSession& make_session)
      : options_(std::move(options)),
        loops_(options_.threads),
        acceptor_(loops_[0].io, {.on_connection = std::bind_front(&Threads::Deal, this),
                                 .on_shortage = [this] { OnNextLoop(EvictQuietest); },
                                 .on_change = options_.on_accepting}) {
    for (Loop& loop : loops_) {
      mailboxes_.push_back(std::make_shared<Mailbox>(loop.io));
      loop.executor = std::bind_front(&Mailbox::Post, mailboxes_.back());
      loop.make_session = make_session;
      loop.protocol = options_.protocol;
      loop.on_closed = [this] { Count(-1); };
    }
  }

  ~Threads() {
    for (const std::shared_ptr<Mailbox>& mailbox : mailboxes_) mailbox->Close();
    for (Loop& loop : loops_) loop.io.stop();
    threads_.clear();
    for (Loop& loop : loops_) {
      while (!loop.open.empty()) loop.open.front()->Evict();
    }
  }

  absl::StatusOr<int> Start() {
    RAGTIME_ASSIGN_OR_RETURN(const int port, acceptor_.Listen(options_.host, options_.port));
    for (Loop& loop : loops_) {
      threads_.emplace_back([this, &loop] {
        pthread_setname_np(pthread_self(), options_.thread_name);
        const auto until_stopped = asio::make_work_guard(loop.io);
        loop.io.run();
      });
    }
    return port;
  }

  void Drain(absl::Duration timeout) {
    Count(+1);  // The acceptor counts as a connection until it has closed.
    asio::post(loops_[0].io, [this] {
      acceptor_.Close();
      for (Loop& loop : loops_) {
        asio::post(loop.io, [&loop] {
          for (const auto& connection : loop.open) connection->Stop();
        });
      }
      Count(-1);
    });
    const absl::MutexLock lock(&mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(this, &Threads::HasNoConnections), timeout);
  }

 private:
  void OnNextLoop(const std::function<void(Loop&)>& task) {
    Loop& loop = loops_[dealt_++ % loops_.size()];
    asio::dispatch(loop.io, [&loop, task] { task(loop); });
  }

  void Deal(const tcp& protocol, int descriptor) {
    // Clients that connected together should not all reconnect together.
    const double jitter = std::uniform_real_distribution(0.9, 1.1)(random_);
    const absl::Duration age = options_.max_connection_age * jitter;
    const Clock::time_point expiry = age == absl::InfiniteDuration()
                                         ? Clock::time_point::max()
                                         : Clock::now() + absl::ToChronoNanoseconds(age);
    Count(+1);
    OnNextLoop([=, this](Loop& loop) {
      tcp::socket socket(loop.io);
      boost::system::error_code error;
      const bool is_full = std::ssize(loop.open) * options_.threads >= options_.max_connections;
      if ((is_full && !EvictQuietest(loop)) || socket.assign(protocol, descriptor, error)) {
        close(descriptor);
        return Count(-1);
      }
      const TlsContext tls = options_.tls ? options_.tls() : nullptr;
      Connection::Start(loop, std::move(socket), tls, expiry);
    });
  }

  void Count(int change) {
    const absl::MutexLock lock(&mutex_);
    connections_ += change;
  }
  bool HasNoConnections() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return connections_ == 0; }

  const Options options_;
  absl::Mutex mutex_;
  int64_t connections_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Loop> loops_;
  std::vector<std::shared_ptr<Mailbox>> mailboxes_;
  // Only the first thread uses these three.
  Acceptor acceptor_;
  size_t dealt_ = 0;
  std::minstd_rand random_;
  std::vector<std::jthread> threads_;
};

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(Options options,
                                                         const MakeSession& make_session) {
  auto threads = std::make_unique<Threads>(std::move(options), make_session);
  RAGTIME_ASSIGN_OR_RETURN(const int port, threads->Start());
  return std::unique_ptr<Listener>(new Listener(std::move(threads), port));
}

Listener::Listener(std::unique_ptr<Threads> threads, int port)
    : threads_(std::move(threads)), port_(port) {}

Listener::~Listener() = default;

void Listener::Drain(absl::Duration timeout) { threads_->Drain(timeout); }

}  // namespace ragtime
