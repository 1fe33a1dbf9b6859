#ifndef RAGTIME_SERVER_GENERATION_METRICS_H_
#define RAGTIME_SERVER_GENERATION_METRICS_H_

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

namespace ragtime {

// The series that only a model which generates has. Each is thread-safe.
struct GenerationMetrics {
  static GenerationMetrics AddTo(prometheus::Registry& registry, const prometheus::Labels& labels);

  prometheus::Histogram& first_token_seconds;
  prometheus::Histogram& between_tokens_seconds;
  prometheus::Counter& prompt_tokens;
  prometheus::Counter& cached_tokens;
  prometheus::Counter& generated_tokens;
  prometheus::Counter& restarts;
  prometheus::Gauge& generations;
  prometheus::Gauge& waiting;
  prometheus::Gauge& cache_bytes;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GENERATION_METRICS_H_
