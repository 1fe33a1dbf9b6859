#include "server/grpc/call.h"

#include <algorithm>

#include "base/status.h"
#include "server/grpc/session.h"

namespace ragtime {
namespace {

// Each message follows a byte that says whether it is compressed, and its size in four bytes.
constexpr size_t kPrefixBytes = 5;

// Assigning an empty string would keep the memory.
void Free(std::string& bytes) { std::string().swap(bytes); }

std::string PrefixFor(int64_t size) {
  std::string prefix(kPrefixBytes, '\0');
  for (size_t i = kPrefixBytes - 1; i > 0; --i, size >>= 8) prefix[i] = static_cast<char>(size);
  return prefix;
}

int64_t SizeIn(std::string_view prefix) {
  int64_t size = 0;
  for (size_t i = 1; i < kPrefixBytes; ++i) size = size << 8 | static_cast<uint8_t>(prefix[i]);
  return size;
}

}  // namespace

GrpcCall::GrpcCall(GrpcSession& session, int32_t stream_id, RequestHeaders headers)
    : session_(session), stream_id_(stream_id), headers_(std::move(headers)) {}

GrpcCall::~GrpcCall() { session_.CountMemory(-counted_bytes_).IgnoreError(); }

void GrpcCall::Remote::Add(std::function<void()> task) const {
  if (const auto tasks = tasks_.lock()) tasks->Add(call_, std::move(task));
}

void GrpcCall::Remote::Flush() const {
  if (const auto tasks = tasks_.lock()) tasks->Flush();
}

void GrpcCall::Remote::Post(std::function<void()> task) const {
  Add(std::move(task));
  Flush();
}

GrpcCall::Remote GrpcCall::remote() {
  Remote remote;
  remote.call_ = weak_from_this();
  remote.tasks_ = session_.tasks();
  return remote;
}

void GrpcCall::Start(std::unique_ptr<Handler> handler) {
  handler_ = std::move(handler);
  Free(headers_.path);  // These may be long, and only the choice of handler needs them.
  Free(headers_.authorization);
  CountMemory();
}

void GrpcCall::Receive(std::string_view bytes) {
  if (input_ == Input::kOver) return;
  has_moved_ = true;
  Advance(bytes);
}

void GrpcCall::ReceiveEnd() {
  client_ended_ = true;
  Advance();
}

void GrpcCall::Read(const google::protobuf::Descriptor* type) {
  if (input_ != Input::kAnnounced) return;
  input_ = Input::kMessage;
  message_ = WireMessage(message_size_, is_compressed_ ? nullptr : type);
  Advance();
}

void GrpcCall::FillMessage(std::string_view& bytes) {
  const std::string_view part = bytes.substr(0, message_.missing());
  message_.Append(part);
  bytes.remove_prefix(part.size());
}

void GrpcCall::Advance(std::string_view arrived) {
  if (is_advancing_) return;  // The handler has called Read from one of its events.
  is_advancing_ = true;
  while (AdvanceOnce(arrived)) {
  }
  is_advancing_ = false;
  if (input_ != Input::kOver) inbox_ += arrived;
  if (inbox_.empty()) inbox_.shrink_to_fit();
  CountMemory();
  if (input_ == Input::kOver || client_ended_) return;

  const int64_t missing = input_ == Input::kMessage ? message_.missing() : 0;
  session_.OpenWindow(stream_id_, missing, kWindowBytes - std::ssize(inbox_));
}

bool GrpcCall::AdvanceOnce(std::string_view& arrived) {
  if (input_ == Input::kPrefix && inbox_.size() < kPrefixBytes) {
    const std::string_view part = arrived.substr(0, kPrefixBytes - inbox_.size());
    inbox_ += part;
    arrived.remove_prefix(part.size());
  }
  if (input_ == Input::kPrefix && inbox_.size() >= kPrefixBytes) {
    is_compressed_ = inbox_[0] != 0;
    message_size_ = SizeIn(inbox_);
    inbox_.erase(0, kPrefixBytes);
    input_ = Input::kAnnounced;
    if (const absl::Status status = headers_.CheckCompression(is_compressed_); !status.ok()) {
      Abort(status);
      return false;
    }
    handler_->OnAnnounce(message_size_);
    return true;
  }
  if (input_ == Input::kMessage) {
    std::string_view waiting = inbox_;
    FillMessage(waiting);
    inbox_.erase(0, inbox_.size() - waiting.size());
    FillMessage(arrived);
    if (message_.missing() == 0) {
      input_ = Input::kPrefix;
      was_in_transfer_ = false;
      handler_->OnMessage(std::exchange(message_, {}), is_compressed_);
      return true;
    }
  }
  if (!client_ended_ || input_ == Input::kAnnounced || input_ == Input::kOver) return false;
  if (input_ == Input::kMessage || !inbox_.empty()) {
    Abort(Invalid("the call ended in the middle of a message"));
    return false;
  }
  input_ = Input::kOver;
  handler_->OnEnd();
  return false;
}

void GrpcCall::Write(Reply reply) {
  if (status_) return;
  outbox_.push_back(std::move(reply));
  if (outbox_.size() == 1) SendNext();
}

void GrpcCall::Finish(const absl::Status& status) {
  if (status_) return;
  End(status);
  if (outbox_.empty()) SendNext();
}

void GrpcCall::End(const absl::Status& status) {
  status_ = status;
  input_ = Input::kOver;
  Free(inbox_);
  message_.Clear();
}

void GrpcCall::SendNext() {
  if (!outbox_.empty()) {
    unsent_prefix_ = PrefixFor(outbox_.front().size());
    session_.SendData(stream_id_, /*with_headers=*/!std::exchange(sent_headers_, true));
  } else if (status_) {
    session_.SendStatus(stream_id_, *status_, /*with_headers=*/!std::exchange(sent_headers_, true));
  }
}

size_t GrpcCall::output_size() const {
  return outbox_.empty() ? 0 : unsent_prefix_.size() + outbox_.front().size();
}

void GrpcCall::TakeOutput(size_t count, std::string& to) {
  const size_t of_prefix = std::min(count, unsent_prefix_.size());
  to.append(unsent_prefix_, 0, of_prefix);
  unsent_prefix_.erase(0, of_prefix);
  outbox_.front().Read(static_cast<int64_t>(count - of_prefix), to);
}

void GrpcCall::OnDataSent() {
  has_moved_ = true;
  if (outbox_.empty() || output_size() > 0) return;
  outbox_.pop_front();
  was_in_transfer_ = false;
  SendNext();
  if (!status_) handler_->OnWritten();
}

void GrpcCall::Abort(const absl::Status& reason) {
  const bool was_finished = status_.has_value();
  if (!outbox_.empty()) {
    // A status cannot follow half a message.
    outbox_.clear();
    session_.Reset(stream_id_, reason);
    End(reason);
  }
  Finish(reason);
  if (!was_finished && handler_ != nullptr) handler_->OnCancel(reason);
}

void GrpcCall::Cancel(const absl::Status& reason) {
  if (status_) return;
  End(reason);
  handler_->OnCancel(reason);
}

bool GrpcCall::CheckStalled(bool bytes_count) {
  const bool is_in_transfer = input_ == Input::kMessage || !outbox_.empty();
  const bool is_stalled = is_in_transfer && was_in_transfer_ && !(has_moved_ && bytes_count);
  was_in_transfer_ = is_in_transfer;
  has_moved_ = false;
  return is_stalled;
}

void GrpcCall::Hold(int64_t bytes) {
  handler_bytes_ = bytes;
  CountMemory();
}

void GrpcCall::CountMemory() {
  constexpr int64_t kBytesPerCall = 2 << 10;  // For this object, its handler and its stream.
  const int64_t bytes = kBytesPerCall + static_cast<int64_t>(inbox_.capacity()) + handler_bytes_;
  if (const absl::Status status = session_.CountMemory(bytes - counted_bytes_); !status.ok()) {
    Abort(status);
    return;
  }
  counted_bytes_ = bytes;
}

}  // namespace ragtime
