#include "server/sequences/table.h"

#include <algorithm>

#include "base/busy.h"

namespace ragtime {
namespace {

// For a sequence's key, its places in two trees, and the heap's headers.
constexpr int64_t kBytesPerSequence = 640;

// Timers that are due within this time of each other share a wake-up.
constexpr Clock::duration kTimerSlack = std::chrono::milliseconds(20);

std::string KeyOf(const std::string& model, const std::string& version, const std::string& id) {
  return fmt::format("{}/{}/{}{}{}", model.size(), version.size(), model, version, id);
}

}  // namespace

SequenceTable::SequenceTable(MemoryPool& pool, int64_t most_bytes)
    : most_bytes_(most_bytes),
      memory_(pool, MemoryPool::Reservation::For::kState),
      thread_([this] { Expire(); }) {}

SequenceTable::~SequenceTable() {
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
    timers_changed_.Signal();
  }
  thread_.join();
}

void SequenceTable::StopOpening() {
  const absl::MutexLock lock(&mutex_);
  opens_more_ = false;
}

int64_t SequenceTable::open_count() const {
  const absl::MutexLock lock(&mutex_);
  return open_;
}

bool SequenceTable::IsEmpty() const {
  const absl::MutexLock lock(&mutex_);
  return open_ == 0 && turns_ == 0;
}

// The same id may be open on several versions. A sequence that started without naming its version
// also answers to that version's number.
SequenceTable::Sequences::iterator SequenceTable::FindOrAdd(const std::string& model,
                                                            const Chunk& chunk) {
  std::string key = KeyOf(model, chunk.version, chunk.id);
  auto entry = sequences_.find(key);
  if (entry == sequences_.end() && !chunk.version.empty() && !chunk.starts) {
    const auto unnamed = sequences_.find(KeyOf(model, "", chunk.id));
    const Saved* saved = unnamed != sequences_.end() ? &unnamed->second.saved : nullptr;
    if (saved != nullptr && saved->servable != nullptr && saved->servable->version == chunk.version)
      entry = unnamed;
  }
  if (entry == sequences_.end()) return sequences_.try_emplace(std::move(key)).first;
  if (entry->second.line.empty()) timers_.erase(entry->second.timer);
  return entry;
}

absl::Status SequenceTable::Exchange(Sequence& sequence, Saved& next) {
  const auto bytes_of = [](const Saved& saved) {
    const bool holds_any = saved.state.present() || saved.previous.present();
    return holds_any ? kBytesPerSequence + saved.state.bytes() + saved.previous.bytes() : 0;
  };
  Saved& now = sequence.saved;
  const int64_t growth = bytes_of(next) - bytes_of(now);
  // The last eighth is kept for the state of sequences that are already open, which may grow.
  const bool is_optional = bytes_of(now) == 0 || next.previous.present();
  const int64_t limit = most_bytes_ - (is_optional ? most_bytes_ / 8 : 0);
  if (bytes_of(next) > limit && growth > 0) {
    return Exhausted("the sequence's state takes {} bytes, but --max-state-bytes leaves it {}",
                     bytes_of(next), limit);
  }
  if (bytes_ + growth > limit && growth > 0) {
    return Busy(
        "the server is full: its {} open sequences hold {} bytes, and --max-state-bytes is {}",
        open_, bytes_, most_bytes_);
  }
  if (growth != 0) RAGTIME_RETURN_IF_ERROR(memory_.AddTensors(growth));
  bytes_ += growth;

  const int was_open = now.is_open() ? 1 : 0;
  const int is_open = next.is_open() ? 1 : 0;
  open_ += is_open - was_open;
  if (now.metrics != next.metrics) {
    if (now.metrics != nullptr) now.metrics->AddSequences(-was_open, -bytes_of(now));
    if (next.metrics != nullptr) next.metrics->AddSequences(is_open, bytes_of(next));
  } else if (next.metrics != nullptr) {
    next.metrics->AddSequences(is_open - was_open, growth);
  }
  std::swap(now, next);
  return absl::OkStatus();
}

void SequenceTable::Rest(Sequences::iterator entry) {
  Sequence& sequence = entry->second;
  const Saved& saved = sequence.saved;
  if (saved.servable == nullptr) {
    sequences_.erase(entry);
    return;
  }
  const Clock::duration idle_time = saved.servable->config.idle_time();
  const Clock::time_point due =
      sequence.idle_since +
      (saved.previous.present() ? std::min(kRetryTime, idle_time) : idle_time);
  sequence.timer = timers_.emplace_hint(timers_.end(), due, &entry->first);
  if (due + kTimerSlack >= next_look_) return;
  next_look_ = due + kTimerSlack;
  timers_changed_.Signal();
}

void SequenceTable::Expire() {
  const absl::MutexLock lock(&mutex_);
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    if (timers_.empty()) {
      next_look_ = Clock::time_point::max();
      timers_changed_.Wait(&mutex_);
    } else if (timers_.begin()->first > now) {
      next_look_ = timers_.begin()->first + kTimerSlack;
      timers_changed_.WaitWithTimeout(&mutex_, absl::FromChrono(next_look_ - now));
    } else {
      const auto entry = sequences_.find(*timers_.extract(timers_.begin()).mapped());
      const Saved& saved = entry->second.saved;
      Saved next;
      if (saved.is_open() && saved.previous.present()) {
        next = saved;
        next.previous = {};
      } else if (saved.is_open()) {
        saved.metrics->CountEnd(ModelMetrics::SequenceEnd::kIdle);
      }
      Exchange(entry->second, next).IgnoreError();
      Rest(entry);
      // This may be the last use of a model, which takes a while to free.
      mutex_.Unlock();
      next = {};
      mutex_.Lock();
    }
  }
}

bool SequenceTable::Turn::Join(const std::string& model, MemoryPool::Reservation& memory,
                               std::function<void()> then) {
  const absl::MutexLock lock(&table_.mutex_);
  entry_ = table_.FindOrAdd(model, chunk_);
  std::list<Turn*>& line = entry_->second.line;
  place_ = line.insert(line.end(), this);
  is_in_line_ = true;
  ++table_.turns_;
  if (line.size() == 1) return true;
  memory.Park(true);
  then_ = [&memory, then = std::move(then)] {
    memory.Park(false);
    then();
  };
  return false;
}

void SequenceTable::Turn::StopWaiting() {
  absl::ReleasableMutexLock lock(&table_.mutex_);
  const std::function<void()> then = std::exchange(then_, nullptr);
  lock.Release();
  if (then) then();
}

absl::Status SequenceTable::Turn::CheckPlace(const Saved& saved) const {
  if (!saved.is_open()) {
    return Invalid(
        "sequence {} is not open: it never started on this server, or it has ended or idled out. "
        "A sequence's first request has sequence_start",
        Quoted(chunk_.id));
  }
  if (chunk_.number == 0 || chunk_.number == saved.chunks + 1) return absl::OkStatus();
  return Error(absl::StatusCode::kFailedPrecondition,
               "sequence {} is at chunk {}, but this is chunk {}, {}", Quoted(chunk_.id),
               saved.chunks + 1, chunk_.number,
               chunk_.number > saved.chunks ? "so one is missing"
                                            : "which has run and can no longer be repeated");
}

absl::StatusOr<std::shared_ptr<const Servable>> SequenceTable::Turn::Begin() {
  absl::ReleasableMutexLock lock(&table_.mutex_);
  if (chunk_.starts) {
    if (table_.opens_more_ || chunk_.ends) return nullptr;
    return absl::UnavailableError("the server is stopping, and starts no more sequences");
  }
  const Saved& saved = entry_->second.saved;
  const bool is_repeated = saved.previous.present() && chunk_.number == saved.chunks;
  if (!is_repeated) RAGTIME_RETURN_IF_ERROR(CheckPlace(saved));
  packed_ = is_repeated ? saved.previous : saved.state;
  chunks_before_ = saved.chunks - (is_repeated ? 1 : 0);
  std::shared_ptr<const Servable> servable = saved.servable;
  lock.Release();
  state_ = packed_.Unpack(servable->model->state());
  return servable;
}

absl::Status SequenceTable::Turn::Commit(std::shared_ptr<const Servable> servable,
                                         const std::shared_ptr<ModelMetrics>& metrics, State next) {
  const StateSpec& spec = servable->model->state();
  if (!chunk_.ends) RAGTIME_RETURN_IF_ERROR(spec.Check(next));
  const bool has_run = spec.kind == StateSpec::kStreamed || chunk_.has_inputs;
  ModelMetrics& counters = *metrics;
  // This is declared before the lock, so that what it is exchanged for is freed after it.
  Saved saved = {.servable = std::move(servable),
                 .metrics = metrics,
                 .state = chunk_.ends ? PackedState() : PackedState(next),
                 .previous = chunk_.number > 0 && has_run ? packed_ : PackedState(),
                 .chunks = chunks_before_ + 1};

  const absl::MutexLock lock(&table_.mutex_);
  Sequence& sequence = entry_->second;
  const bool was_open = sequence.saved.is_open();
  // If the earlier state has no room, a repeated chunk is refused, and nothing else is lost.
  if (!saved.previous.present() || !table_.Exchange(sequence, saved).ok()) {
    saved.previous = {};
    if (chunk_.ends) saved = {};
    RAGTIME_RETURN_IF_ERROR(table_.Exchange(sequence, saved));
  }
  if (chunk_.starts && was_open) saved.metrics->CountEnd(ModelMetrics::SequenceEnd::kRestarted);
  if (chunk_.ends && (chunk_.starts || was_open))
    counters.CountEnd(ModelMetrics::SequenceEnd::kEnded);
  return absl::OkStatus();
}

void SequenceTable::Turn::Leave() {
  absl::ReleasableMutexLock lock(&table_.mutex_);
  if (!std::exchange(is_in_line_, false)) return;
  --table_.turns_;
  Sequence& sequence = entry_->second;
  sequence.line.erase(place_);
  if (sequence.line.empty()) {
    sequence.idle_since = Clock::now();
    table_.Rest(entry_);
    return;
  }
  // The first in line has no callback left if it is running.
  const std::function<void()> then = std::exchange(sequence.line.front()->then_, nullptr);
  lock.Release();
  if (then) then();
}

}  // namespace ragtime
