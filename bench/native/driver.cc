// Ragtime's side of the benchmarks. Each command makes one measurement and prints it as JSON.
//
//   ragtime-bench peak
//   ragtime-bench engine|profile MODEL.onnx SEQUENCES PASSES IN_FLIGHT ANSWERS [KEY=VALUE]...
//   ragtime-bench server HOST:PORT/MODEL SEQUENCES PASSES IN_FLIGHT ANSWERS
//   ragtime-bench live HOST:PORT,... RECORDING STREAMS CHUNKS server|client
//   ragtime-bench generate HOST:PORT MODEL < TRACE
//
// SEQUENCES is one PredictRequest, with raw data, of which each sequence is sent by itself, PASSES
// times. ANSWERS gets the raw first output of the first few. The threads are as many as the process
// may use. RECORDING has raw FP32 samples, and the last word says who holds the streams' state.

#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>

#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "base/files.h"
#include "base/status.h"
#include "bench/native/closed_loop.h"
#include "bench/native/live.h"
#include "bench/native/peak.h"
#include "bench/native/trace.h"
#include "client/client.h"
#include "engine/inspect/profile.h"
#include "engine/model/items.h"
#include "engine/model/padded_output.h"
#include "engine/scheduler/cores.h"
#include "engine/scheduler/scheduler.h"
#include "engine/tensor/padding.h"

namespace ragtime::bench {
namespace {

constexpr size_t kKeptAnswers = 32;

void Require(const absl::Status& status) {
  if (status.ok()) return;
  fmt::print(stderr, "ragtime-bench: {}\n", MessageOf(status));
  std::_Exit(1);
}

template <typename T>
T Require(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

class Load {
 public:
  explicit Load(const std::vector<std::string>& args)
      : passes_(std::stoi(args[3])), in_flight_(std::stoi(args[4])), answers_path_(args[5]) {
    std::ifstream file(args[2], std::ios::binary);
    if (!all_.ParseFromIstream(&file) || all_.inputs().empty())
      Require(Invalid("{:?} has no sequences", args[2]));
  }

  int size() const { return all_.inputs(0).sequences_size(); }
  const auto& inputs() const { return all_.inputs(); }

  void Keep(size_t index, const std::string& answer) {
    if (index < answers_.size()) answers_[index] = answer;
  }

  void WarmUp(Send send) const { RunClosedLoop((passes_ * size() + 3) / 4, in_flight_, send); }

  // The members of a JSON object.
  std::string Measure(Send send) {
    const Timing timing = RunClosedLoop(passes_ * size(), in_flight_, send);
    std::ofstream file(answers_path_, std::ios::binary);
    for (const std::string& answer : answers_) file << answer;
    return fmt::format(R"("seconds": {}, "cpu_seconds": {}, "median_latency": {})", timing.seconds,
                       timing.cpu_seconds, timing.median_latency);
  }

 private:
  const size_t passes_;
  const int in_flight_;
  const std::string answers_path_;
  v1::PredictRequest all_;
  std::vector<std::string> answers_{kKeptAnswers};
};

// Does all that the server does for a request, but for the wire.
void MeasureEngine(const std::vector<std::string>& args) {
  std::map<std::string, std::string> pairs;
  for (size_t i = 6; i < args.size(); ++i) {
    pairs.insert(std::pair<std::string, std::string>(absl::StrSplit(args[i], '=')));
  }
  const auto start = std::chrono::steady_clock::now();
  const auto model =
      Require(Model::Load(args[1], Require(Settings::Parse(pairs)), Require(HostTarget())));
  const std::chrono::duration<double> load_time = std::chrono::steady_clock::now() - start;
  const TensorSpec& output = model->signature().outputs[0];
  const Tensor padding = Require(PaddingScalar(output.dtype, 0));

  Load load(args);
  std::shared_ptr<Profile> profile;
  auto scheduler = std::make_unique<Scheduler>(Scheduler::Options{.threads = UsableCores()});
  const auto send = [&](size_t index, const std::function<void()>& done) {
    std::vector<std::vector<Tensor>> sequences(model->signature().inputs.size());
    for (const v1::Input& input : load.inputs()) {
      const v1::Sequence& sequence = input.sequences(static_cast<int>(index) % load.size());
      const Shape shape(sequence.shape().sizes().begin(), sequence.shape().sizes().end());
      sequences[Require(model->signature().FindInput(input.name()))] = {
          Require(Tensor::FromBytes(*DTypeNamed(input.datatype()), shape, sequence.data()))};
    }
    scheduler->Submit(
        {.model = model,
         .items = Require(ItemsFromSequences(*model, std::move(sequences))).items,
         .outputs = {{0}},
         .profile = profile},
        [&, index, done](absl::StatusOr<Results> results, Clock::duration) {
          load.Keep(index, Require(PaddedOutput::Of(output, Require(std::move(results))[0], {}))
                               .Values(padding));
          done();
        });
  };
  load.WarmUp(send);
  if (args[0] == "profile") profile = std::make_shared<Profile>(args[1], model);
  fmt::print("{{{}, \"load_seconds\": {}, \"weight_bytes\": {}}}\n", load.Measure(send),
             load_time.count(), model->plan().weight_bytes());
  scheduler.reset();  // The last minibatches reach the profile after their answers.
  if (profile != nullptr) fmt::print("{}", profile->Report());
}

void MeasureServer(const std::vector<std::string>& args) {
  const std::pair<std::string, std::string> address_and_model = absl::StrSplit(args[1], '/');
  const client::Client client(address_and_model.first);
  Load load(args);
  std::vector<client::Request> requests;
  for (int i = 0; i < load.size(); ++i) {
    client::Request& request = requests.emplace_back(address_and_model.second);
    for (const v1::Input& input : load.inputs())
      request.AddEncoded(input.name(), input.datatype(), input.sequences(i));
  }
  const auto send = [&](size_t index, const std::function<void()>& done) {
    client.Predict(requests[index % requests.size()],
                   [&, index, done](absl::StatusOr<client::Prediction> reply) {
                     load.Keep(index, Require(std::move(reply)).outputs()[0].message().data());
                     done();
                   });
  };
  load.WarmUp(send);
  fmt::print("{{{}}}\n", load.Measure(send));
}

void MeasureLive(const std::vector<std::string>& args) {
  LiveStreams load = {.streams = std::stoi(args[3]),
                      .chunks = std::stoi(args[4]),
                      .client_holds_state = args[5] == "client"};
  const std::vector<std::string> addresses = absl::StrSplit(args[1], ',');
  for (const std::string& address : addresses) load.servers.emplace_back(address);
  const std::string samples = Require(ReadFile(args[2]));
  load.recording.resize(samples.size() / sizeof(float));
  std::memcpy(load.recording.data(), samples.data(), load.recording.size() * sizeof(float));
  fmt::print("{{{}}}\n", Require(load.Run()));
}

void Main(const std::vector<std::string>& args) {
  const std::string command = args.empty() ? "" : args[0];
  if (command == "peak") {
    const Target target = Require(HostTarget());
    fmt::print("{{\"flops\": {}, \"threads\": {}, \"isa\": \"{}\", \"bf16\": {}}}\n",
               MeasurePeak(target.isa, UsableCores()), UsableCores(), kernels::IsaName(target.isa),
               target.HasBfloats());
  } else if ((command == "engine" || command == "profile") && args.size() >= 6) {
    MeasureEngine(args);
  } else if (command == "server" && args.size() == 6) {
    MeasureServer(args);
  } else if (command == "live" && args.size() == 6) {
    MeasureLive(args);
  } else if (command == "generate" && args.size() == 3) {
    std::string trace;
    std::getline(std::cin, trace, '\0');
    fmt::print("{}\n", Require(PlayTrace(client::Client(args[1]), args[2], trace)));
  } else {
    Require(Invalid("this is scripts/bench's driver; bench/native/driver.cc lists its commands"));
  }
}

}  // namespace
}  // namespace ragtime::bench

int main(int argc, char** argv) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);  // As in the server.
  ragtime::bench::Main({argv + 1, argv + argc});
}
