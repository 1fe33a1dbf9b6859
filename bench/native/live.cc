#include "bench/native/live.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "base/status.h"

namespace ragtime::bench {
namespace {

using LiveClock = std::chrono::steady_clock;

constexpr LiveClock::duration kPeriod = std::chrono::milliseconds(32);
constexpr size_t kChunkSamples = 512;
constexpr size_t kContextSamples = 64;
constexpr int64_t kUnits = 128;

class LiveRun {
 public:
  explicit LiveRun(const LiveStreams& load) : load_(load), streams_(load.streams) {}

  absl::StatusOr<std::string> Run() {
    // The sender wakes once a millisecond, and the wait counts against each chunk.
    for (int chunk = 0; chunk < load_.chunks && !HasFallenBehind(); ++chunk) {
      for (int stream = 0; stream < load_.streams; ++stream) {
        std::this_thread::sleep_until(
            std::chrono::ceil<std::chrono::milliseconds>(ReadyTime(stream, chunk)));
        if (MarkReady(stream)) Send(stream, chunk);
      }
    }
    const absl::MutexLock lock(&mutex_, absl::Condition(this, &LiveRun::IsAnswered));
    RAGTIME_RETURN_IF_ERROR(status_);
    std::ranges::sort(latencies_);
    const auto percentile = [&](size_t percent) {
      const LiveClock::duration latency = latencies_[(latencies_.size() - 1) * percent / 100];
      return std::chrono::duration<double, std::milli>(latency).count();
    };
    return fmt::format(R"("p50_ms": {}, "p99_ms": {}, "probabilities": [{}])", percentile(50),
                       percentile(99), absl::StrJoin(probabilities_, ", "));
  }

 private:
  struct Stream {
    int ready = 0;  // These two count chunks.
    int answered = 0;
    std::string state = std::string(2 * kUnits * sizeof(float), '\0');
  };

  LiveClock::time_point ReadyTime(int stream, int chunk) const {
    return start_ + chunk * kPeriod + stream * kPeriod / load_.streams;
  }

  bool IsAnswered() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return unanswered_ == 0; }

  // A server that is ten chunks behind has failed, and need not be waited for much longer.
  bool HasFallenBehind() {
    const absl::MutexLock lock(&mutex_);
    return unanswered_ > 10 * load_.streams;
  }

  // Returns whether the stream has no other chunk in flight.
  bool MarkReady(int stream) {
    const absl::MutexLock lock(&mutex_);
    ++unanswered_;
    return streams_[stream].ready++ == streams_[stream].answered;
  }

  void Send(int stream, int chunk) {
    const size_t places = (load_.recording.size() - kContextSamples) / kChunkSamples;
    const float* samples = &load_.recording[(stream + chunk) % places * kChunkSamples];
    client::Request request("vad");
    request.Add("input", absl::MakeSpan(samples, kContextSamples + kChunkSamples));
    request.Add("sr", std::vector<int64_t>{16000}, std::vector<int64_t>());
    if (load_.client_holds_state) {
      request.AddRaw("state", "FP32", streams_[stream].state, std::vector<int64_t>{2, kUnits});
    } else {
      request.SetChunk(std::to_string(1 + stream), 1 + chunk, chunk == load_.chunks - 1);
    }
    load_.servers[stream % load_.servers.size()].Predict(
        request, std::bind_front(&LiveRun::OnAnswer, this, stream, chunk));
  }

  void OnAnswer(int stream, int chunk, const absl::StatusOr<client::Prediction>& answer) {
    Stream& own = streams_[stream];
    absl::ReleasableMutexLock lock(&mutex_);
    latencies_.push_back(LiveClock::now() - ReadyTime(stream, chunk));
    status_.Update(answer.status());
    if (answer.ok() && load_.client_holds_state)
      own.state = answer->Find("stateN")->message().data();
    if (answer.ok() && stream == 0)
      probabilities_.push_back((*answer->Find("output")->Values<float>())[0]);
    --unanswered_;
    const bool has_more = ++own.answered < own.ready;
    lock.Release();
    if (has_more) Send(stream, chunk + 1);
  }

  const LiveStreams& load_;
  const LiveClock::time_point start_ = LiveClock::now();
  absl::Mutex mutex_;
  // The lock guards the counts. Only a stream's one chunk in flight uses its state.
  std::vector<Stream> streams_;
  int unanswered_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  std::vector<LiveClock::duration> latencies_ ABSL_GUARDED_BY(mutex_);
  std::vector<float> probabilities_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::string> LiveStreams::Run() const {
  for (const client::Client& server : servers) server.Live().IgnoreError();  // This connects.
  return LiveRun(*this).Run();
}

}  // namespace ragtime::bench
