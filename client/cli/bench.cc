#include "client/cli/bench.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <map>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "base/progress.h"
#include "base/status.h"
#include "client/cli/input_files.h"
#include "client/cli/made_up.h"

namespace ragtime::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Json = nlohmann::ordered_json;

volatile std::sig_atomic_t interrupted = 0;

// The first signal ends the run early, with a result. The second ends the program.
void CatchSignals() {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

// Returns as many requests as the workload has sequences. Each request takes the next few of them,
// and the last sequence is followed by the first.
absl::StatusOr<std::vector<client::Request>> MakeRequests(const client::Client& client,
                                                          const Workload& workload,
                                                          const BenchOptions& options) {
  RAGTIME_ASSIGN_OR_RETURN(const v1::DescribeResponse model,
                           client.Describe(workload.model, workload.version));
  client::Request all = workload.NewRequest();
  RAGTIME_RETURN_IF_ERROR(
      workload.files.empty()
          ? AddMadeUpSequence(model, options.length, all)
          : AddFiles(workload.files, workload.input_format, model, all, workload.columns).status());
  RAGTIME_RETURN_IF_ERROR(all.status());
  const auto& texts = all.message().texts();
  std::vector<client::Request> requests(texts.size(), workload.NewRequest());
  for (const v1::Input& input : all.message().inputs()) {
    while (std::ssize(requests) < input.sequences_size()) requests.push_back(workload.NewRequest());
  }
  for (const v1::Input& input : all.message().inputs()) {
    if (input.sequences_size() == 1 || input.sequences_size() == std::ssize(requests)) continue;
    return Invalid("input {:?} has {} sequences, but another has {}", input.name(),
                   input.sequences_size(), requests.size());
  }
  for (int64_t i = 0; i < std::ssize(requests) * options.sequences; ++i) {
    if (!texts.empty()) {
      const v1::Text& text = texts[static_cast<int>(i % texts.size())];
      requests[i / options.sequences].AddText(
          text.text(), text.has_pair() ? std::optional(text.pair()) : std::nullopt);
    }
    for (const v1::Input& input : all.message().inputs()) {
      requests[i / options.sequences].AddEncoded(
          input.name(), input.datatype(),
          input.sequences(static_cast<int>(i % input.sequences_size())));
    }
  }
  if (requests.empty()) return Invalid("there are no sequences to send");
  return requests;
}

// Counts the requests in flight, and collects their latencies and failures. It is thread-safe.
class Statistics {
 public:
  void Sent() {
    const absl::MutexLock lock(&mutex_);
    ++in_flight_;
  }

  void Answered(const absl::Status& status, Seconds latency) {
    const absl::MutexLock lock(&mutex_);
    --in_flight_;
    if (status.ok()) {
      latencies_.push_back(latency.count());
      return;
    }
    ++failures_[absl::StatusCodeToString(status.code())];
    if (!absl::IsResourceExhausted(status) && !absl::IsDeadlineExceeded(status)) {
      first_error_.Update(status);
    }
  }

  // Waits up to 100 ms for fewer than `limit` requests to be in flight, and returns whether they
  // are.
  bool AwaitFewerThan(int limit) {
    const absl::MutexLock lock(&mutex_);
    const auto fewer = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return in_flight_ < limit; };
    return mutex_.AwaitWithTimeout(absl::Condition(&fewer), absl::Milliseconds(100));
  }

  size_t successes() const {
    const absl::MutexLock lock(&mutex_);
    return latencies_.size();
  }

  // Returns the first failure that overload does not explain.
  absl::Status first_error() const {
    const absl::MutexLock lock(&mutex_);
    return first_error_;
  }

  Json Summary(Seconds took) {
    const absl::MutexLock lock(&mutex_);
    std::ranges::sort(latencies_);
    const auto count = static_cast<double>(latencies_.size());
    Json percentiles = Json::object();
    for (const auto& [name, share] :
         {std::pair{"p50", .5}, {"p90", .9}, {"p99", .99}, {"max", 1.}}) {
      if (count > 0) {
        percentiles[name] = 1e3 * latencies_[static_cast<size_t>(std::ceil(share * count)) - 1];
      }
    }
    return {{"seconds", took.count()},
            {"succeeded", latencies_.size()},
            {"per_second", count / took.count()},
            {"latency_ms", percentiles},
            {"failed", failures_}};
  }

 private:
  mutable absl::Mutex mutex_;
  int in_flight_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<double> latencies_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, int64_t> failures_ ABSL_GUARDED_BY(mutex_);
  absl::Status first_error_ ABSL_GUARDED_BY(mutex_);
};

void PrintSummary(const Json& summary) {
  fmt::print("{} requests succeeded in {:.1f} s: {:.1f} per second\n",
             summary["succeeded"].get<int64_t>(), summary["seconds"].get<double>(),
             summary["per_second"].get<double>());
  for (const auto& [name, time] : summary["latency_ms"].items()) {
    fmt::print("  {} {:9.2f} ms\n", name, time.get<double>());
  }
  for (const auto& [code, count] : summary["failed"].items()) {
    fmt::print("{} failed with {}\n", count.get<int64_t>(), code);
  }
}

}  // namespace

absl::Status Bench(const client::Client& client, const Workload& workload,
                   const BenchOptions& options) {
  RAGTIME_ASSIGN_OR_RETURN(const auto requests, MakeRequests(client, workload, options));
  const absl::Status trial = client.Predict(requests[0]).status();
  if (absl::IsInvalidArgument(trial) && workload.files.empty()) {
    return Invalid("{}. The inputs were made up; try another --length, or give files",
                   MessageOf(trial));
  }
  RAGTIME_RETURN_IF_ERROR(trial);

  CatchSignals();
  const auto statistics = std::make_shared<Statistics>();
  Progress progress(options.progress);
  std::mt19937 random(0);
  const Clock::time_point start = Clock::now();
  const auto elapsed = [start] { return Seconds(Clock::now() - start); };
  // In an open loop, latency counts from when a request was due, which avoids coordinated omission.
  Seconds due = {};
  for (size_t sent = 0; elapsed().count() < options.seconds && interrupted == 0;) {
    progress.Show(elapsed().count() / options.seconds,
                  fmt::format("{} answered", statistics->successes()));
    if (options.rate > 0) {
      std::this_thread::sleep_for(std::min(due - elapsed(), Seconds(0.1)));
      if (elapsed() < due) continue;
    } else {
      if (!statistics->AwaitFewerThan(options.concurrency)) continue;
      due = elapsed();
    }
    statistics->Sent();
    client.Predict(requests[sent++ % requests.size()], [=](const auto& prediction) {
      statistics->Answered(prediction.status(), elapsed() - due);
    });
    if (options.rate > 0) due += Seconds(std::exponential_distribution(options.rate)(random));
  }
  while (!statistics->AwaitFewerThan(1)) progress.Show(1, "waiting for the last answers");
  progress.Clear();

  const Json summary = statistics->Summary(elapsed());
  if (options.json) {
    fmt::print("{}\n", summary.dump());
  } else {
    PrintSummary(summary);
  }
  return statistics->first_error();
}

}  // namespace ragtime::cli
