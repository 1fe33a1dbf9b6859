#include "server/http/session.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/busy.h"
#include "server/core/inference_call.h"

namespace ragtime {
namespace {

// A load balancer keeps a connection for a minute, and loses a request if the server closes first.
constexpr std::chrono::seconds kIdleTime{75};
constexpr std::chrono::seconds kHeadTime{10};
// A body or a reply must move this many bytes within five checks. While others wait for its memory,
// it must do so within one.
constexpr int64_t kLeastProgress = 256 << 10;
constexpr std::chrono::seconds kCheckTime{2};
constexpr int kMostSlowChecks = 5;

class RespondingSink : public ReplySink {
 public:
  RespondingSink(std::function<void(Reply)> stream, HttpRoute::Respond respond,
                 std::shared_ptr<HttpFields> fields)
      : stream_(std::move(stream)), respond_(std::move(respond)), fields_(std::move(fields)) {}

  void Stream(Reply part) override { stream_(std::move(part)); }
  void Write(Reply reply) override { body_ = std::move(reply); }
  void Finish(const absl::Status& status) override {
    if (!status.ok()) return respond_(status);
    respond_(HttpReply{.body = std::exchange(body_, {}), .fields = std::move(*fields_)});
  }

 private:
  const std::function<void(Reply)> stream_;
  const HttpRoute::Respond respond_;
  const std::shared_ptr<HttpFields> fields_;
  Reply body_;
};

absl::Status NotA(std::string_view kind, std::string_view field, const std::string& value) {
  return Invalid("the header {} is {}, which is not {}", field, Quoted(value), kind);
}

}  // namespace

HttpSession::HttpSession(const HttpService& service, Executor executor, int64_t& working)
    : service_(service),
      working_(working),
      executor_([executor = std::move(executor),
                 alive = std::weak_ptr(alive_)](std::function<void()> task) {
        executor([alive, task = std::move(task)] {
          if (!alive.expired()) task();
        });
      }) {
  Enter(Stage::kHead);
}

HttpSession::~HttpSession() {
  Enter(Stage::kOver);
  if (exchange_->call) exchange_->call->Cancel(absl::CancelledError("the client has hung up"));
}

void HttpSession::Enter(Stage stage) {
  if (IsWorking()) --working_;
  stage_ = stage;
  if (IsWorking()) ++working_;
  const bool transfers = stage == Stage::kBody || stage == Stage::kReply;
  const auto wait = transfers ? kCheckTime : stage == Stage::kIdle ? kIdleTime : kHeadTime;
  next_check_ = IsWorking() ? kNever : Clock::now() + wait;
  bytes_moved_ = 0;
  slow_checks_ = 0;
}

size_t HttpSession::wanted_bytes() const {
  return stage_ == Stage::kBody ? exchange_->room - exchange_->body.size() : 0;
}

// Until the inbox is full, reading goes on while a request is worked on. That is how a hang-up is
// noticed.
bool HttpSession::IsBackedUp() const {
  return inbox_.size() >= kSmallBytes && (IsWorking() || stage_ == Stage::kReply);
}

bool HttpSession::Receive(std::string_view bytes, Clock::time_point /*now*/) {
  bytes_moved_ += std::ssize(bytes);
  Advance(bytes);
  return true;
}

void HttpSession::Advance(std::string_view arrived) {
  const bool is_in_inbox = !inbox_.empty();
  std::string_view bytes = is_in_inbox ? inbox_.append(arrived) : arrived;
  if (stage_ == Stage::kIdle && !bytes.empty()) Enter(Stage::kHead);
  while ((stage_ == Stage::kHead && TakeHead(bytes)) ||
         (stage_ == Stage::kBody && TakeBody(bytes))) {
  }
  if (left_input_unread_ || bytes.empty()) {
    std::string().swap(inbox_);
  } else if (is_in_inbox) {
    inbox_.erase(0, inbox_.size() - bytes.size());
  } else {
    inbox_ = bytes;
  }
}

bool HttpSession::TakeHead(std::string_view& bytes) {
  constexpr std::string_view kEnd = "\r\n\r\n";
  Exchange& exchange = *exchange_;
  // RFC 9112 asks servers to pass over empty lines before a request.
  while (bytes.starts_with("\r\n")) bytes.remove_prefix(2);
  // A client that starts a handshake of TLS would otherwise wait for an answer.
  if (bytes.starts_with('\x16')) {
    Fail(Invalid("this port does not have TLS"));
    return false;
  }
  const size_t end = bytes.substr(0, kSmallBytes).find(kEnd, exchange.searched);
  if (end == std::string_view::npos) {
    exchange.searched = bytes.size() - std::min(bytes.size(), kEnd.size());
    if (bytes.size() < kSmallBytes) return false;
    Answer(ErrorReply(HttpApi::kOpenInference, 431,
                      fmt::format("the request's header is over {} bytes", kSmallBytes)));
    return false;
  }
  const absl::StatusOr<HttpHead> head =
      exchange.parser.ReadHead(bytes.substr(0, end + kEnd.size()));
  bytes.remove_prefix(end + kEnd.size());
  if (!head.ok()) keeps_alive_ = false;
  if (const absl::Status status = head.ok() ? Begin(*head) : head.status(); !status.ok()) {
    Fail(status);
  }
  return true;
}

absl::Status HttpSession::Begin(const HttpHead& head) {
  Exchange& exchange = *exchange_;
  ServerState& state = service_.state;
  keeps_alive_ = keeps_alive_ && head.keeps_alive;
  exchange.sends_body = head.method != "HEAD";
  auto found = service_.router.Find(head);
  if (auto* refusal = std::get_if<HttpReply>(&found)) {
    Answer(std::move(*refusal));
    return absl::OkStatus();
  }
  auto& [route, request] = std::get<HttpRouter::Match>(found);
  exchange.route = route;
  exchange.request = std::move(request);

  const absl::Status access = service_.guard.Check(*state.authenticator, route->kind, head);
  if (!access.ok()) state.metrics.For("", "")->Add({.outcome = access.code()});
  RAGTIME_RETURN_IF_ERROR(access);
  RAGTIME_RETURN_IF_ERROR(ReadFields(head));
  if (!route->make_codec) {
    if (exchange.is_compressed) return Unsupported("this route takes no compressed body");
    AskForRoom(head.body_bytes.value_or(0));
    return absl::OkStatus();
  }

  if (state.is_stopping) {
    keeps_alive_ = false;
    return absl::UnavailableError("the server is stopping");
  }
  exchange.call = std::make_shared<InferenceCall>(
      state, route->make_codec(exchange.request), InferenceCall::Caller{this, exchange.deadline},
      std::make_shared<RespondingSink>(Streamer(), Responder(), exchange.request.reply_fields));
  RAGTIME_RETURN_IF_ERROR(CheckCrowding());
  AskForRoom(head.body_bytes.value_or(0));
  return absl::OkStatus();
}

absl::Status HttpSession::ReadFields(const HttpHead& head) {
  Exchange& exchange = *exchange_;
  exchange.is_chunked = !head.body_bytes;
  exchange.expects_continue = absl::EqualsIgnoreCase(head.expect, "100-continue");
  const auto has_encoding = [&](const char* name) {
    return absl::EqualsIgnoreCase(head.content_encoding, name);
  };
  exchange.is_compressed = has_encoding("gzip") || has_encoding("deflate");
  if (!exchange.is_compressed && !has_encoding("") && !has_encoding("identity")) {
    return NotA("gzip or deflate", "Content-Encoding", head.content_encoding);
  }
  if (!head.priority.empty() && !absl::SimpleAtoi(head.priority, &exchange.request.priority)) {
    return NotA("a priority, such as 1", "Ragtime-Priority", head.priority);
  }
  if (std::optional<int64_t>& bytes = exchange.request.json_bytes;
      !head.json_bytes.empty() &&
      (!absl::SimpleAtoi(head.json_bytes, &bytes.emplace()) || bytes < 0)) {
    return NotA("a number of bytes", "Inference-Header-Content-Length", head.json_bytes);
  }
  if (head.timeout.empty()) return absl::OkStatus();
  double seconds = 0;
  if (!absl::SimpleAtod(head.timeout, &seconds) || !(seconds > 0)) {
    return NotA("a number of seconds above 0", "Ragtime-Timeout", head.timeout);
  }
  exchange.deadline =
      Clock::now() + absl::ToChronoNanoseconds(absl::Seconds(std::min(seconds, 1e8)));
  return absl::OkStatus();
}

absl::Status HttpSession::CheckCrowding() const {
  if (working_ < service_.max_working) return absl::OkStatus();
  return Busy("the server is full: nearly all its HTTP connections are waiting for answers");
}

void HttpSession::AskForRoom(int64_t bytes) {
  Exchange& exchange = *exchange_;
  exchange.room = bytes;
  if (exchange.call == nullptr) {
    if (bytes <= kSmallBytes) return OnRoom();
    return Fail(
        Exhausted("a route that runs no model takes a body of up to {} bytes", kSmallBytes));
  }
  Enter(Stage::kRoom);
  const auto later = [this] {
    if (stage_ != Stage::kRoom) return;
    OnRoom();
    Advance();
  };
  if (exchange.call->Announce(bytes, std::bind_front(executor_, later))) OnRoom();
}

void HttpSession::OnRoom() {
  Exchange& exchange = *exchange_;
  Enter(Stage::kBody);
  exchange.body.reserve(exchange.room);
  if (std::exchange(exchange.expects_continue, false) && !exchange.parser.is_done()) {
    unsent_head_ = "HTTP/1.1 100 Continue\r\n\r\n";
  }
}

bool HttpSession::TakeBody(std::string_view& bytes) {
  Exchange& exchange = *exchange_;
  // A body in chunks gets twice the room whenever it may have outgrown what it has.
  const int64_t most = exchange.call ? service_.state.limits.request_bytes : kSmallBytes;
  const int64_t needed = std::ssize(exchange.body) + std::ssize(bytes);
  if (exchange.is_chunked && needed > exchange.room && exchange.room < most) {
    AskForRoom(std::min(2 * needed, most));
    return true;
  }
  if (const absl::Status status = exchange.parser.ReadBody(bytes, exchange.body); !status.ok()) {
    Fail(status);
  } else if (std::ssize(exchange.body) > most) {
    AskForRoom(std::ssize(exchange.body));  // This gives the error.
  } else if (exchange.parser.is_done()) {
    OnBody();
  } else if (bytes.size() >= kSmallBytes) {
    Fail(Invalid("a chunk's header or the trailer is over {} bytes", kSmallBytes));
  }
  return false;
}

void HttpSession::OnBody() {
  Exchange& exchange = *exchange_;
  const HttpRoute& route = *exchange.route;
  if (!route.answer) {
    if (const absl::Status status = CheckCrowding(); !status.ok()) return Fail(status);
    Enter(Stage::kWork);
  }
  if (exchange.call != nullptr) {
    return exchange.call->Start(WireMessage(std::move(exchange.body)), exchange.is_compressed);
  }
  exchange.request.body = std::move(exchange.body);
  if (route.answer) return Answer(route.answer(exchange.request));
  route.answer_later(exchange.request, Responder());
}

HttpRoute::Respond HttpSession::Responder() {
  return [this, executor = executor_](absl::StatusOr<HttpReply> reply) {
    // Tasks are copied on their way, and a reply may be large.
    executor([this, reply = std::make_shared<absl::StatusOr<HttpReply>>(std::move(reply))] {
      exchange_->call = nullptr;
      Answer(std::move(*reply));
    });
  };
}

std::function<void(Reply)> HttpSession::Streamer() {
  return [this, executor = executor_](Reply events) {
    executor([this, events = std::make_shared<Reply>(std::move(events))] {
      AddEvents(std::move(*events));
    });
  };
}

// The head waits for the first event, so that an earlier failure gets its own status.
void HttpSession::AddEvents(Reply events) {
  Exchange& exchange = *exchange_;
  if (!std::exchange(exchange.sends_events, true)) {
    exchange.frames_events = keeps_alive_;
    unsent_head_ += HeadOfEvents(keeps_alive_);
  }
  exchange.replies.push_back(exchange.frames_events ? AsChunk(std::move(events))
                                                    : std::move(events));
}

// A call counts its failure in the metrics, and then answers with it.
void HttpSession::Fail(const absl::Status& failure) {
  if (exchange_->call == nullptr) return Answer(failure);
  Enter(Stage::kWork);
  exchange_->call->Cancel(failure);
}

void HttpSession::Answer(absl::StatusOr<HttpReply> reply) {
  Exchange& exchange = *exchange_;
  const bool has_failed = !reply.ok();
  if (has_failed) {
    reply =
        ErrorReply(exchange.route ? exchange.route->api : HttpApi::kOpenInference, reply.status());
  }
  std::string().swap(exchange.body);
  exchange.deadline = kNever;
  // After a body that was not read, it is not known where the next request would start.
  left_input_unread_ = !exchange.parser.is_done();
  keeps_alive_ = keeps_alive_ && !left_input_unread_;
  if (exchange.sends_events) {
    AddEvents(has_failed ? AsEvent(std::move(reply->body)) : std::move(reply->body));
    if (exchange.frames_events) exchange.replies.push_back(AsChunk({}));
  } else {
    unsent_head_ += HeadOf(*reply, keeps_alive_);
    if (exchange.sends_body) exchange.replies.push_back(std::move(reply->body));
  }
  Enter(Stage::kReply);
}

void HttpSession::Send(std::string& output) {
  constexpr int64_t kBytesPerSend = 48 << 10;
  while (true) {
    output += std::exchange(unsent_head_, {});
    for (std::list<Reply>& replies = exchange_->replies; !replies.empty(); replies.pop_front()) {
      Reply& reply = replies.front();
      const int64_t count =
          std::clamp<int64_t>(kBytesPerSend - std::ssize(output), 0, reply.size());
      reply.Read(count, output);
      bytes_moved_ += count;
      if (reply.size() > 0) return;
    }
    if (stage_ != Stage::kReply) return;

    exchange_ = std::make_unique<Exchange>();
    Enter(keeps_alive_ ? Stage::kIdle : Stage::kOver);
    Advance();
    if (std::ssize(output) >= kBytesPerSend) return;
  }
}

HttpSession::Clock::time_point HttpSession::wake_time() const {
  return std::min(next_check_, exchange_->deadline);
}

void HttpSession::OnTime(Clock::time_point now) {
  if (exchange_->deadline <= now) {
    exchange_->deadline = kNever;
    if (exchange_->call) Fail(absl::DeadlineExceededError("its Ragtime-Timeout has passed"));
  }
  if (next_check_ > now) return;
  next_check_ = now + kCheckTime;
  if (stage_ == Stage::kBody || stage_ == Stage::kReply) return CheckProgress();
  has_given_up_ = true;
}

void HttpSession::CheckProgress() {
  if (bytes_moved_ >= kLeastProgress) return Enter(stage_);
  const bool is_in_the_way = exchange_->route != nullptr && exchange_->route->make_codec &&
                             service_.state.memory.IsContended();
  if (++slow_checks_ < kMostSlowChecks && !is_in_the_way) return;
  if (stage_ == Stage::kReply) {
    has_given_up_ = true;
  } else if (is_in_the_way) {
    Fail(Busy("the server is busy, and this body has stalled while others wait for its memory"));
  } else {
    Fail(Error(absl::StatusCode::kAborted, "the body has stalled: less than {} bytes came in {} s",
               kLeastProgress, kMostSlowChecks * kCheckTime.count()));
  }
}

void HttpSession::Stop(Clock::time_point /*now*/) {
  keeps_alive_ = false;
  if (stage_ == Stage::kIdle || stage_ == Stage::kHead) Enter(Stage::kOver);
}

MakeSession HttpSessions(std::shared_ptr<const HttpService> service) {
  return [service = std::move(service), working = int64_t{0}](Executor executor) mutable {
    return std::make_unique<HttpSession>(*service, std::move(executor), working);
  };
}

}  // namespace ragtime
