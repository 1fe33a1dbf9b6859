#include "server/memory/pool.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/busy.h"

namespace ragtime {

using Reservation = MemoryPool::Reservation;

MemoryPool::MemoryPool(Options options)
    : options_(std::move(options)), thread_([this] { Work(); }) {}

void MemoryPool::StopThread() {
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
    changed_.Signal();
  }
  if (thread_.joinable()) thread_.join();
}

MemoryPool::Usage MemoryPool::usage() const {
  const absl::MutexLock lock(&mutex_);
  return usage_;
}

int64_t MemoryPool::MostForOneRequest() const {
  const absl::MutexLock lock(&mutex_);
  return large_capacity() - usage_.weights;
}

bool MemoryPool::IsContended() const {
  const absl::MutexLock lock(&mutex_);
  return !line_.empty() || absl::Now() < last_refusal_ + absl::Seconds(2);
}

void MemoryPool::NoteRefusal() {
  const absl::MutexLock lock(&mutex_);
  last_refusal_ = absl::Now();
}

absl::Status MemoryPool::RefuseAsBusy(int64_t bytes) {
  last_refusal_ = absl::Now();
  return Busy(
      "the server is busy: this needs {} bytes of memory, which other requests are using. Try "
      "again later",
      bytes);
}

// Memory is often freed under other locks, so those who free it never call the waiters themselves.
void MemoryPool::Work() {
  const absl::MutexLock lock(&mutex_);
  while (!stopping_) {
    if (churn_ >= options_.churn_bytes) {
      churn_ = 0;
      const int64_t for_requests = usage_.held - usage_.weights - usage_.state - usage_.cache;
      mutex_.Unlock();
      options_.on_churn(for_requests);
      mutex_.Lock();
    }
    if (const int64_t lacking = Shortfall(); lacking > 0 && options_.reclaim) {
      mutex_.Unlock();
      const bool has_freed = options_.reclaim(lacking);
      mutex_.Lock();
      if (has_freed || Shortfall() > lacking) continue;
    }
    if (AdvanceLine() || stopping_ || churn_ >= options_.churn_bytes) continue;
    changed_.WaitWithDeadline(&mutex_, line_.empty() ? absl::InfiniteFuture() : first_expires_);
  }
}

int64_t MemoryPool::Shortfall() const {
  if (line_.empty()) return 0;
  const Reservation& first = *line_.begin()->second;
  const Reservation::State next = {first.WithSpare(first.wanted_, first.spare_),
                                   first.state_.tensors};
  if (first.Fits(next)) return 0;
  const int64_t spare =
      std::min(options_.capacity - usage_.held, large_capacity() - usage_.held_large);
  return std::max<int64_t>(next.held() - first.state_.held() - spare, 1);
}

bool MemoryPool::AdvanceLine() {
  if (line_.empty()) return false;
  Reservation& first = *line_.begin()->second;
  const Reservation::State next = {first.WithSpare(first.wanted_, first.spare_),
                                   first.state_.tensors};
  const int64_t bytes = first.wanted_.total();

  Reservation* decided = &first;
  // A model may have loaded since it joined the line.
  absl::Status outcome = first.CheckPossible(bytes);
  if (outcome.ok()) {
    if (first.HasRoomInQueue(next.need) && first.Fits(next)) {
      outcome = first.Change(next);
    } else if (bytes > first.Reachable()) {
      decided = ChooseVictim();
      outcome = RefuseAsBusy(decided->wanted_.total());
    } else if (absl::Now() >= first_expires_) {
      outcome = RefuseAsBusy(bytes);
    } else {
      return false;
    }
  }

  Callback then = decided->LeaveLine();
  mutex_.Unlock();
  std::exchange(then, nullptr)(outcome);  // The callback may own the reservation.
  mutex_.Lock();
  return true;
}

Reservation* MemoryPool::ChooseVictim() const {
  for (const int64_t least_held : {kSmallBytes, int64_t{0}}) {
    for (auto entry = line_.rbegin(); std::next(entry) != line_.rend(); ++entry) {
      if (entry->second->state_.need.total() > least_held) return entry->second;
    }
  }
  return line_.begin()->second;
}

Reservation::Reservation(MemoryPool& pool, For purpose) : pool_(pool), purpose_(purpose) {
  const absl::MutexLock lock(&pool_.mutex_);
  if (purpose == For::kRequest) serial_ = ++pool_.last_serial_;
}

Reservation::~Reservation() {
  const absl::MutexLock lock(&pool_.mutex_);
  Change({}).IgnoreError();
}

void Reservation::Await(Need need, int64_t spare, IfBusy if_busy, Callback then) {
  constexpr size_t kShortLine = 64;
  absl::ReleasableMutexLock lock(&pool_.mutex_);
  absl::Status outcome = cancelled_.ok() ? CheckPossible(need.total()) : cancelled_;
  if (outcome.ok()) {
    const State next = {WithSpare(need, spare), state_.tensors};
    const int64_t bytes = next.need.total();
    const bool line_is_long =
        pool_.line_.size() >= kShortLine && pool_.usage_.wanted / 4 >= pool_.options_.queue_bytes;
    const bool may_wait = if_busy == IfBusy::kWait || state_.need.total() > kSmallBytes ||
                          (bytes > kSmallBytes && !line_is_long);
    if (MayTakeNow(next)) {
      outcome = Change(next);
    } else if (may_wait) {
      JoinLine(need, spare, std::move(then));
      return;
    } else {
      outcome = pool_.RefuseAsBusy(bytes);
    }
  }
  lock.Release();
  then(outcome);
}

bool Reservation::TryInTurn(Need need, int64_t spare) {
  const absl::MutexLock lock(&pool_.mutex_);
  if (!cancelled_.ok() || !CheckPossible(need.total()).ok()) return false;
  const State next = {WithSpare(need, spare), state_.tensors};
  return MayTakeNow(next) && Change(next).ok();
}

void Reservation::Cancel(const absl::Status& reason) {
  absl::ReleasableMutexLock lock(&pool_.mutex_);
  cancelled_ = reason;
  if (then_ == nullptr) return;
  const Callback then = LeaveLine();
  lock.Release();
  then(reason);
}

absl::Status Reservation::Try(Need need) {
  const absl::MutexLock lock(&pool_.mutex_);
  return Change({need, state_.tensors});
}

absl::Status Reservation::AddTensors(int64_t bytes) {
  const absl::MutexLock lock(&pool_.mutex_);
  return Change({state_.need, state_.tensors + bytes});
}

void Reservation::RemoveTensors(int64_t bytes) { AddTensors(-bytes).IgnoreError(); }

int64_t Reservation::needed_bytes() const {
  const absl::MutexLock lock(&pool_.mutex_);
  return then_ != nullptr ? counted_want_ : state_.need.total();
}

void Reservation::Park(bool is_parked) {
  const absl::MutexLock lock(&pool_.mutex_);
  Count(-1);
  is_parked_ = is_parked;
  Count(+1);
  if (!pool_.line_.empty()) pool_.changed_.Signal();
}

absl::Status Reservation::CheckPossible(int64_t bytes) const {
  pool_.mutex_.AssertHeld();
  const bool is_request = purpose_ == For::kRequest;
  const int64_t weights = is_request ? pool_.usage_.weights : 0;
  const int64_t most_small =
      is_request ? std::min(kSmallBytes, pool_.options_.capacity - weights) : 0;
  const int64_t most = std::max(pool_.large_capacity() - weights, most_small);
  if (bytes <= most) return absl::OkStatus();
  return Exhausted(
      "{} too large for this server: at least {} bytes of memory are needed, and --max-memory "
      "leaves {} for {}",
      is_request ? "the request is" : "the models' weights are", bytes, most,
      is_request ? "a request" : "them");
}

int64_t Reservation::Reachable() const {
  pool_.mutex_.AssertHeld();
  const Usage& usage = pool_.usage_;
  const bool is_request = purpose_ == For::kRequest;
  const int64_t own = is_request && IsStuck() ? state_.need.total() : 0;
  const int64_t large = (is_request ? usage.weights : 0) + usage.state + usage.stuck_large -
                        (own > kSmallBytes ? own : 0);
  const int64_t small = usage.stuck_small - (own > kSmallBytes ? 0 : own);
  const int64_t as_large = pool_.large_capacity() - large;
  return std::min(std::max(as_large, is_request ? kSmallBytes : 0),
                  pool_.options_.capacity - large - small);
}

MemoryPool::Need Reservation::WithSpare(Need need, int64_t spare) const {
  need.tensors += std::clamp<int64_t>(Reachable() - need.total(), 0, spare);
  return need;
}

bool Reservation::Fits(const State& next) const {
  pool_.mutex_.AssertHeld();
  const int64_t now = state_.held();
  const int64_t then = next.held();
  if (then <= now) return true;
  if (pool_.usage_.held - now + then > pool_.options_.capacity) return false;
  const auto large_part = [&](int64_t bytes) {
    return purpose_ != For::kRequest || bytes > kSmallBytes ? bytes : 0;
  };
  return pool_.usage_.held_large - large_part(now) + large_part(then) <= pool_.large_capacity();
}

bool Reservation::HasRoomInQueue(Need need) const {
  pool_.mutex_.AssertHeld();
  if (purpose_ == For::kWeights || need.total() <= kSmallBytes) return true;
  const bool is_counted = !IsStuck() && state_.need.total() > kSmallBytes;
  const int64_t others = pool_.usage_.queued_large - (is_counted ? state_.need.total() : 0);
  return others < pool_.options_.queue_bytes;
}

bool Reservation::MayTakeNow(const State& next) const {
  pool_.mutex_.AssertHeld();
  const bool is_first = pool_.line_.empty() || serial_ < pool_.line_.begin()->first;
  const bool has_turn = next.need.total() <= std::max(kSmallBytes, state_.need.total()) ||
                        (is_first && HasRoomInQueue(next.need));
  return has_turn && Fits(next);
}

absl::Status Reservation::Change(const State& next) {
  pool_.mutex_.AssertHeld();
  if (!Fits(next)) {
    if (purpose_ == For::kCache) return Busy("there is no room for a cache");
    if (purpose_ != For::kState) RAGTIME_RETURN_IF_ERROR(CheckPossible(next.held()));
    return pool_.RefuseAsBusy(next.held() - (purpose_ == For::kState ? state_.held() : 0));
  }
  pool_.churn_ += std::abs(next.held() - state_.held());
  Count(-1);
  state_ = next;
  Count(+1);
  if (!pool_.line_.empty() || pool_.churn_ >= pool_.options_.churn_bytes) pool_.changed_.Signal();
  return absl::OkStatus();
}

// Adds this reservation to the pool's usage, or takes it out.
void Reservation::Count(int sign) {
  pool_.mutex_.AssertHeld();
  Usage& usage = pool_.usage_;
  const int64_t held = state_.held();
  const int64_t need = state_.need.total();
  usage.held += sign * held;
  if (purpose_ != For::kRequest || held > kSmallBytes) usage.held_large += sign * held;
  if (then_ != nullptr) usage.wanted += sign * counted_want_;
  if (purpose_ == For::kWeights) {
    usage.weights += sign * held;
  } else if (purpose_ == For::kState) {
    usage.state += sign * held;
  } else if (purpose_ == For::kCache) {
    usage.cache += sign * held;
  } else if (need <= kSmallBytes) {
    usage.queued_small += sign * need;
    if (IsStuck()) usage.stuck_small += sign * need;
  } else {
    (IsStuck() ? usage.stuck_large : usage.queued_large) += sign * need;
  }
}

void Reservation::JoinLine(Need need, int64_t spare, Callback then) {
  pool_.mutex_.AssertHeld();
  counted_want_ = WithSpare(need, spare).total();
  Count(-1);
  wanted_ = need;
  spare_ = spare;
  then_ = std::move(then);
  Count(+1);
  const auto place = pool_.line_.emplace(serial_, this).first;
  if (place == pool_.line_.begin()) pool_.first_expires_ = absl::Now() + pool_.options_.patience;
  pool_.changed_.Signal();
}

MemoryPool::Callback Reservation::LeaveLine() {
  pool_.mutex_.AssertHeld();
  Count(-1);
  Callback then = std::exchange(then_, nullptr);
  Count(+1);
  const auto next = pool_.line_.erase(pool_.line_.find(serial_));
  if (next == pool_.line_.begin()) pool_.first_expires_ = absl::Now() + pool_.options_.patience;
  pool_.changed_.Signal();
  return then;
}

}  // namespace ragtime
