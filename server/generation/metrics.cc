#include "server/generation/metrics.h"

namespace ragtime {
namespace {

struct SeriesMaker {
  prometheus::Histogram& Seconds(const char* name, const char* help) const {
    const prometheus::Histogram::BucketBoundaries buckets = {
        .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60};
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(labels,
                                                                                     buckets);
  }
  prometheus::Counter& Counter(const char* name, const char* help) const {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels);
  }
  prometheus::Gauge& Gauge(const char* name, const char* help) const {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels);
  }

  prometheus::Registry& registry;
  const prometheus::Labels& labels;
};

}  // namespace

GenerationMetrics GenerationMetrics::AddTo(prometheus::Registry& registry,
                                           const prometheus::Labels& labels) {
  const SeriesMaker make = {registry, labels};
  return {
      make.Seconds("ragtime_first_token_seconds",
                   "The time from a request's message to its first token."),
      make.Seconds("ragtime_between_tokens_seconds", "The time from one token to the next."),
      make.Counter("ragtime_prompt_tokens_total", "The tokens of the prompts that got an answer."),
      make.Counter("ragtime_cached_tokens_total", "Those of them that the prefix cache had."),
      make.Counter("ragtime_generated_tokens_total", "Tokens generated."),
      make.Counter("ragtime_generation_restarts_total",
                   "Generations that freed their cache for lack of memory, and computed it again."),
      make.Gauge("ragtime_generations", "Sequences that are being generated, or waiting to be."),
      make.Gauge("ragtime_generations_waiting", "Those of them that wait for memory."),
      make.Gauge("ragtime_kv_cache_bytes",
                 "The memory that is reserved for their keys and values.")};
}

}  // namespace ragtime
