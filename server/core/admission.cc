#include "server/core/admission.h"

#include <algorithm>

#include "base/busy.h"

namespace ragtime {
namespace {

// How many sixteenths past the limits a request may go, if its connection or its model has few.
constexpr int kExtraForConnection = 1;
constexpr int kExtraForModel = 2;
// If it is also this small, it is never refused for the bytes that others hold.
constexpr int64_t kNegligibleBytes = 16 << 10;

}  // namespace

Admission::Ticket::Ticket(Admission& admission, Key connection)
    : admission_(admission), connection_(connection) {
  const absl::MutexLock lock(&admission_.mutex_);
  ahead_ = admission_.requests_++;
  ++admission_.arrivals_;
}

Admission::Ticket::~Ticket() {
  const absl::MutexLock lock(&admission_.mutex_);
  --admission_.requests_;
  if (model_ == nullptr) return;
  for (const Key key : {connection_, model_}) {
    if (--admission_.admitted_[key] == 0) admission_.admitted_.erase(key);
  }
}

absl::Status Admission::Ticket::CheckAnyModel() const {
  return admission_.CheckRequests(ahead_, kExtraForModel);
}

absl::Status Admission::Ticket::Admit(Key model, int64_t bytes) {
  const absl::MutexLock lock(&admission_.mutex_);
  std::map<Key, int64_t>& admitted = admission_.admitted_;
  const auto has_few = [&](Key key) {
    const auto found = admitted.find(key);
    return (found == admitted.end() ? 0 : found->second) < admission_.max_requests_ / 64;
  };
  const int extra = has_few(model)         ? kExtraForModel
                    : has_few(connection_) ? kExtraForConnection
                                           : 0;
  RAGTIME_RETURN_IF_ERROR(admission_.CheckRequests(ahead_, extra));
  const bool is_negligible = extra > 0 && bytes <= kNegligibleBytes;
  if (!is_negligible && bytes <= MemoryPool::kSmallBytes) {
    RAGTIME_RETURN_IF_ERROR(admission_.CheckBytes(extra));
  }
  model_ = model;
  for (const Key key : {connection_, model_}) ++admitted[key];
  return absl::OkStatus();
}

int64_t Admission::requests() const {
  const absl::MutexLock lock(&mutex_);
  return requests_;
}

int64_t Admission::arrivals() const {
  const absl::MutexLock lock(&mutex_);
  return arrivals_;
}

absl::Status Admission::CheckRequests(int64_t requests, int extra) {
  if (requests < max_requests_ + max_requests_ / 16 * extra) return absl::OkStatus();
  memory_.NoteRefusal();
  return Busy("the server is full: it has {} requests", requests);
}

// Small requests always have a quarter of the bytes. They get no more while large ones are waiting.
bool Admission::HasBytes(int extra) const {
  const MemoryPool::Usage usage = memory_.usage();
  const int64_t all = memory_.options().queue_bytes;
  const int64_t limit = std::max(usage.wanted > 0 ? 0 : all - usage.queued_large, all / 4);
  return usage.queued_small < limit + all / 16 * extra;
}

absl::Status Admission::CheckBytes(int extra) {
  if (HasBytes(extra)) return absl::OkStatus();
  memory_.NoteRefusal();
  const MemoryPool::Usage usage = memory_.usage();
  return Busy("the server is full: its requests hold {} bytes",
              usage.queued_small + usage.queued_large + usage.stuck_large);
}

}  // namespace ragtime
