#include "server/core/metrics.h"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <ctime>
#include <numeric>

#include "absl/time/clock.h"
#include "engine/generation/generator.h"
#include "server/memory/heap.h"
#include "server/repository/derived_models.h"
#include "server/server_state.h"

namespace ragtime {
namespace {

// A server that serves more versions than this keeps as many retired ones as it serves.
constexpr size_t kRetiredVersionsKept = 32;

using Buckets = prometheus::Histogram::BucketBoundaries;

Buckets Seconds() {
  return {.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30};
}
Buckets Counts() { return {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}; }

prometheus::Family<prometheus::Counter>& Counters(prometheus::Registry& registry, const char* name,
                                                  const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

prometheus::Family<prometheus::Gauge>& Gauges(prometheus::Registry& registry, const char* name,
                                              const char* help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
}

prometheus::Family<prometheus::Histogram>& Histograms(prometheus::Registry& registry,
                                                      const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
}

double ToSeconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

void Count(Clock::duration time, inference::StatisticDuration& statistic) {
  statistic.set_count(statistic.count() + 1);
  statistic.set_ns(statistic.ns() + std::chrono::nanoseconds(time).count());
}

}  // namespace

ModelMetrics::ModelMetrics(const std::string& name, const std::string& version)
    : labels_{{"model", name}, {"version", version}},
      requests_(
          Counters(registry_, "ragtime_requests_total", "Requests answered, by gRPC status.")),
      padding_avoided_(
          Counters(registry_, "ragtime_padding_avoided_rows_total",
                   "Rows that padding each minibatch to its longest item would have added.")
              .Add(labels_)),
      total_seconds_(Histograms(registry_, "ragtime_request_seconds",
                                "A successful request's time, from its message to its reply.")
                         .Add(labels_, Seconds())),
      queue_seconds_(Histograms(registry_, "ragtime_queue_seconds",
                                "A successful request's wait for its first minibatch.")
                         .Add(labels_, Seconds())),
      compute_seconds_(Histograms(registry_, "ragtime_compute_seconds",
                                  "A successful request's time, from then to its last result.")
                           .Add(labels_, Seconds())),
      items_(Histograms(registry_, "ragtime_minibatch_items", "Items in a minibatch.")
                 .Add(labels_, Counts())),
      rows_(Histograms(registry_, "ragtime_minibatch_rows", "Rows in a minibatch.")
                .Add(labels_, Counts())),
      open_sequences_(
          Gauges(registry_, "ragtime_open_sequences", "Sequences that await their next chunk.")
              .Add(labels_)),
      state_bytes_(Gauges(registry_, "ragtime_state_bytes", "The memory that sequences hold.")
                       .Add(labels_)) {
  auto& ends = Counters(registry_, "ragtime_closed_sequences_total", "Sequences closed, by cause.");
  for (const char* reason : {"ended", "idle", "restarted"}) {
    prometheus::Labels labels = labels_;
    labels["reason"] = reason;
    sequence_ends_.push_back(&ends.Add(labels));
  }
  const absl::MutexLock lock(&mutex_);
  statistics_.set_name(name);
  statistics_.set_version(version);
  // These series start at 0, since Prometheus sees no increase in a series' first sample.
  using enum absl::StatusCode;
  for (const absl::StatusCode outcome :
       {kOk, kInvalidArgument, kResourceExhausted, kDeadlineExceeded}) {
    Requests(outcome);
  }
}

prometheus::Counter& ModelMetrics::Requests(absl::StatusCode outcome) {
  prometheus::Counter*& counter = by_outcome_[static_cast<size_t>(outcome)];
  if (counter == nullptr) {
    prometheus::Labels labels = labels_;
    labels["outcome"] = absl::StatusCodeToString(outcome);
    counter = &requests_.Add(labels);
  }
  return *counter;
}

void ModelMetrics::Add(const RequestReport& request) {
  const absl::MutexLock lock(&mutex_);
  Requests(request.outcome).Increment();
  statistics_.set_last_inference(absl::ToUnixMillis(absl::Now()));
  inference::InferStatistics& stages = *statistics_.mutable_inference_stats();
  if (request.outcome != absl::StatusCode::kOk) {
    Count(request.total, *stages.mutable_fail());
    return;
  }
  statistics_.set_inference_count(statistics_.inference_count() + request.items);
  Count(request.total, *stages.mutable_success());
  Count(request.decoding, *stages.mutable_compute_input());
  Count(request.waiting, *stages.mutable_queue());
  Count(request.computing, *stages.mutable_compute_infer());
  Count(request.encoding, *stages.mutable_compute_output());
  total_seconds_.Observe(ToSeconds(request.total));
  queue_seconds_.Observe(ToSeconds(request.waiting));
  compute_seconds_.Observe(ToSeconds(request.computing));
}

void ModelMetrics::Add(const Minibatch& minibatch, StepTimes times) {
  const int64_t items = std::ssize(minibatch.members);
  items_.Observe(static_cast<double>(items));
  rows_.Observe(static_cast<double>(minibatch.rows));
  padding_avoided_.Increment(static_cast<double>(items * minibatch.longest - minibatch.rows));
  const absl::MutexLock lock(&mutex_);
  statistics_.set_execution_count(statistics_.execution_count() + 1);
  Count(std::reduce(times.begin(), times.end()), by_size_[items]);
}

void ModelMetrics::AddSequences(int open, int64_t bytes) {
  open_sequences_.Increment(open);
  state_bytes_.Increment(static_cast<double>(bytes));
}

const GenerationMetrics& ModelMetrics::generation() {
  const absl::MutexLock lock(&mutex_);
  if (!generation_) generation_.emplace(GenerationMetrics::AddTo(registry_, labels_));
  return *generation_;
}

inference::ModelStatistics ModelMetrics::Statistics() const {
  const absl::MutexLock lock(&mutex_);
  inference::ModelStatistics statistics = statistics_;
  for (const auto& [size, time] : by_size_) {
    inference::InferBatchStatistics& batches = *statistics.add_batch_stats();
    batches.set_batch_size(size);
    *batches.mutable_compute_infer() = time;
  }
  return statistics;
}

std::shared_ptr<ModelMetrics> Metrics::For(const std::string& name, const std::string& version) {
  absl::ReleasableMutexLock lock(&mutex_);
  const size_t size_before = entries_.size();
  std::shared_ptr<ModelMetrics> metrics = Need({name, version});
  const bool is_new = entries_.size() > size_before;
  lock.Release();
  // Old entries must go even if nobody scrapes this server.
  if (is_new) Update();
  return metrics;
}

std::shared_ptr<ModelMetrics> Metrics::Need(const Key& key) {
  Entry& entry = entries_[key];
  if (entry.metrics == nullptr)
    entry.metrics = std::make_shared<ModelMetrics>(key.first, key.second);
  entry.last_needed = updates_;
  return entry.metrics;
}

void Metrics::Update() {
  const std::map<std::string, Repository::Entry> models = repository_.List();
  const absl::MutexLock lock(&mutex_);
  ++updates_;
  Need({"", ""});
  for (const auto& [name, model] : models) {
    for (const auto& [number, servable] : model.versions) {
      const std::shared_ptr<ModelMetrics> metrics = Need({name, servable->version});
      if (servable->generator.ok()) metrics->generation();
    }
  }

  std::vector<std::pair<int64_t, Key>> retired;
  for (auto& [key, entry] : entries_) {
    if (entry.metrics.use_count() > 1) entry.last_needed = updates_;
    if (entry.last_needed < updates_) retired.emplace_back(entry.last_needed, key);
  }
  std::ranges::sort(retired);
  const size_t kept = std::max(kRetiredVersionsKept, entries_.size() - retired.size());
  for (size_t i = 0; i + kept < retired.size(); ++i) entries_.erase(retired[i].second);
}

std::vector<prometheus::MetricFamily> Metrics::Collect() {
  // Requests need the lock, so the collecting is done without it.
  std::vector<std::shared_ptr<const ModelMetrics>> versions;
  absl::ReleasableMutexLock lock(&mutex_);
  versions.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) versions.push_back(entry.metrics);
  lock.Release();

  // The text format wants all series of one name together.
  std::vector<prometheus::MetricFamily> merged;
  for (const std::shared_ptr<const ModelMetrics>& version : versions) {
    for (prometheus::MetricFamily& family : version->Collect()) {
      const auto same = std::ranges::find(merged, family.name, &prometheus::MetricFamily::name);
      if (same == merged.end()) {
        merged.push_back(std::move(family));
      } else {
        std::ranges::move(family.metric, std::back_inserter(same->metric));
      }
    }
  }
  return merged;
}

std::string Metrics::Text(const ServerState& state) {
  Update();
  prometheus::Registry present;
  const auto gauge = [&](const char* name, const char* help, int64_t value,
                         const prometheus::Labels& labels = {}) {
    Gauges(present, name, help).Add(labels).Set(static_cast<double>(value));
  };
  for (const auto& [name, entry] : repository_.List()) {
    const bool is_unloaded = absl::IsNotFound(entry.status);
    if (is_unloaded) continue;
    gauge("ragtime_model_load_failed", "Whether the model's last load failed.",
          absl::IsFailedPrecondition(entry.status) && !entry.for_other_backend ? 1 : 0,
          {{"model", name}});
    for (const auto& [number, servable] : entry.versions) {
      const prometheus::Labels labels = {{"model", name}, {"version", servable->version}};
      const Generator* generator = servable->generator.ok() ? servable->generator->get() : nullptr;
      const int64_t steps =
          generator != nullptr ? state.scheduler.WaitingItems(*generator->decoder->step) : 0;
      gauge("ragtime_queue_items", "Items that wait for a minibatch.",
            state.scheduler.WaitingItems(*servable->model) + steps, labels);
      gauge("ragtime_weight_bytes", "The size of the prepared weights.",
            servable->model->plan().weight_bytes() + servable->derived->weight_bytes() +
                (generator != nullptr ? generator->weight_bytes() : 0),
            labels);
    }
  }
  const MemoryPool::Usage memory = state.memory.usage();
  gauge("ragtime_ready", "Whether the server is ready.", state.ready() ? 1 : 0);
  gauge("ragtime_queued_requests", "Requests whose replies have not left.",
        state.admission.requests());
  gauge("ragtime_queued_bytes", "The memory reserved for their messages and replies.",
        memory.queued_small + memory.queued_large + memory.stuck_large);
  gauge("ragtime_memory_limit_bytes",
        "What --max-memory leaves for weights, sequences and requests.", state.shares.pool);
  gauge("ragtime_memory_used_bytes", "How much of that they hold.", memory.held);
  gauge("ragtime_memory_wanted_bytes", "What the requests that wait for memory need.",
        memory.wanted);
  gauge("ragtime_prefix_cache_bytes", "The memory that the prefix cache holds.",
        state.prefix_cache.bytes());
  gauge("process_resident_memory_bytes", "Resident memory.", ResidentBytes());
  Counters(present, "process_cpu_seconds_total", "CPU time.")
      .Add({})
      .Increment(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(Collect()) + serializer.Serialize(present.Collect());
}

}  // namespace ragtime
