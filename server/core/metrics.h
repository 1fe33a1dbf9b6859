#ifndef RAGTIME_SERVER_CORE_METRICS_H_
#define RAGTIME_SERVER_CORE_METRICS_H_

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "engine/scheduler/scheduler.h"
#include "inference/management.pb.h"
#include "server/generation/metrics.h"
#include "server/repository/repository.h"

namespace ragtime {

struct ServerState;

// The outcome and the timings of one request. The stages' times are used only if it succeeded.
struct RequestReport {
  absl::StatusCode outcome;
  int64_t items = 0;
  Clock::duration total = {};
  Clock::duration decoding = {};
  Clock::duration waiting = {};
  Clock::duration computing = {};
  Clock::duration encoding = {};
};

// The metrics of one model version, both for Prometheus and as Triton's statistics. Thread-safe.
class ModelMetrics {
 public:
  enum class SequenceEnd { kEnded, kIdle, kRestarted };

  ModelMetrics(const std::string& name, const std::string& version);

  void Add(const RequestReport& request);
  void Add(const Minibatch& minibatch, StepTimes times);
  // Changes the number of open sequences, and the bytes that sequences hold.
  void AddSequences(int open, int64_t bytes);
  void CountEnd(SequenceEnd reason) { sequence_ends_[static_cast<size_t>(reason)]->Increment(); }
  // The first call adds its series.
  const GenerationMetrics& generation();

  inference::ModelStatistics Statistics() const;
  std::vector<prometheus::MetricFamily> Collect() const { return registry_.Collect(); }

 private:
  static constexpr size_t kStatusCodes =
      static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;

  prometheus::Counter& Requests(absl::StatusCode outcome) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  prometheus::Registry registry_;
  const prometheus::Labels labels_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Counter& padding_avoided_;
  prometheus::Histogram& total_seconds_;
  prometheus::Histogram& queue_seconds_;
  prometheus::Histogram& compute_seconds_;
  prometheus::Histogram& items_;
  prometheus::Histogram& rows_;
  prometheus::Gauge& open_sequences_;
  prometheus::Gauge& state_bytes_;
  std::vector<prometheus::Counter*> sequence_ends_;  // By SequenceEnd.

  mutable absl::Mutex mutex_;
  std::array<prometheus::Counter*, kStatusCodes> by_outcome_ ABSL_GUARDED_BY(mutex_) = {};
  std::optional<GenerationMetrics> generation_ ABSL_GUARDED_BY(mutex_);
  inference::ModelStatistics statistics_ ABSL_GUARDED_BY(mutex_);
  std::map<size_t, inference::StatisticDuration> by_size_ ABSL_GUARDED_BY(mutex_);
};

// The metrics of all models. The class is thread-safe.
//
// A version is retired once the repository no longer serves it and no request or sequence holds its
// metrics. The latest retired versions are kept, so that scrapes see their last counts, and so that
// a version which comes back goes on counting. Older ones are dropped.
class Metrics {
 public:
  explicit Metrics(const Repository& repository) : repository_(repository) {}

  // A request that names no known model is counted under an empty name, so that clients cannot
  // create new time series.
  std::shared_ptr<ModelMetrics> For(const std::string& name, const std::string& version);

  // Returns all metrics in Prometheus' text format, with gauges for the server's present state.
  std::string Text(const ServerState& state);

 private:
  using Key = std::pair<std::string, std::string>;  // A model's name and version.
  struct Entry {
    std::shared_ptr<ModelMetrics> metrics;
    int64_t last_needed = 0;  // The value of `updates_` at that time.
  };

  // Makes the entry if there is none.
  std::shared_ptr<ModelMetrics> Need(const Key& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives each served version an entry, so that its counters start at 0, and drops old entries.
  void Update() ABSL_LOCKS_EXCLUDED(mutex_);
  std::vector<prometheus::MetricFamily> Collect() ABSL_LOCKS_EXCLUDED(mutex_);

  const Repository& repository_;
  absl::Mutex mutex_;
  std::map<Key, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  int64_t updates_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_METRICS_H_
