#ifndef RAGTIME_SERVER_CORE_METRICS_H_
#define RAGTIME_SERVER_CORE_METRICS_H_

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <map>
#include <memory>
#include <string>

#include "absl/synchronization/mutex.h"
#include "engine/scheduler/scheduler.h"
#include "inference/management.pb.h"
#include "server/core/admission.h"
#include "server/repository/repository.h"

namespace ragtime {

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
  ModelMetrics(prometheus::Registry& registry, const std::string& name, const std::string& version);

  void Add(const RequestReport& request);
  void Add(const Minibatch& minibatch, StepTimes times);
  inference::ModelStatistics Statistics() const;

 private:
  prometheus::Counter& Requests(absl::StatusCode outcome);

  const prometheus::Labels labels_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Counter& padding_avoided_;
  prometheus::Histogram& total_seconds_;
  prometheus::Histogram& queue_seconds_;
  prometheus::Histogram& compute_seconds_;
  prometheus::Histogram& items_;
  prometheus::Histogram& rows_;

  mutable absl::Mutex mutex_;
  inference::ModelStatistics statistics_ ABSL_GUARDED_BY(mutex_);
  std::map<size_t, inference::StatisticDuration> by_size_ ABSL_GUARDED_BY(mutex_);
};

// The metrics of all models. The class is thread-safe.
class Metrics {
 public:
  // The result lives as long as this object, even if the model is reloaded. A request that names no
  // known model is counted under an empty name, so that clients cannot create new time series.
  ModelMetrics& For(const std::string& name, const std::string& version);

  // Returns all metrics in Prometheus' text format, with gauges for the arguments' present state.
  std::string Text(const Repository& repository, const Scheduler& scheduler,
                   const Admission& admission);

 private:
  prometheus::Registry registry_;
  absl::Mutex mutex_;
  std::map<std::pair<std::string, std::string>, ModelMetrics> by_model_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_METRICS_H_
