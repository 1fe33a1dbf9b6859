// Any bytes from a gRPC client, on one connection. The first byte chooses how they are cut into
// reads, how fast time passes, and whether the server stops in the middle.

#include <thread>

#include "server/rpc/services.h"
#include "tests/fuzz/served.h"

namespace ragtime::fuzz {
namespace {

GrpcService MakeService(ServerState& state) {
  GrpcService service = FullService(state, *new Health, FixedModels());
  service.is_contended = [] { return true; };
  return service;
}

void CheckConnection(uint8_t choices, std::string_view bytes) {
  static ServerState& state = StartServer();
  static const GrpcService& service = *new GrpcService(MakeService(state));
  static Tasks& tasks = *new Tasks;
  const size_t read_size = size_t{7} << (choices % 4 * 4);
  const std::chrono::milliseconds read_time(choices / 4 % 4 * 300);
  const size_t stop_at = choices / 16 % 4 == 0 ? bytes.size() / 2 : 0;
  {
    GrpcSession session(service, std::bind_front(&Tasks::Add, &tasks));
    GrpcSession::Clock::time_point now = GrpcSession::Clock::now();
    const auto serve = [&] {
      tasks.RunAll();
      for (std::string output = "-"; !output.empty();) session.Send(output.erase());
    };
    while (!bytes.empty() && !session.IsOver() &&
           session.Receive(bytes.substr(0, read_size), now)) {
      bytes.remove_prefix(std::min(read_size, bytes.size()));
      now += read_time;
      if (session.wake_time() <= now) session.OnTime(now);
      if (bytes.size() < stop_at) session.Stop(now);
      serve();
    }
    // A request whose message is incomplete works for ever, so this wait is short.
    for (int turn = 0; turn < 100 && session.IsWorking(); ++turn) {
      std::this_thread::yield();
      serve();
    }
  }
  // libFuzzer's timeout reports a request or a reservation that outlives its connection.
  while (state.admission.requests() > 0 || state.memory.usage().held > 0) {
    tasks.RunAll();
    std::this_thread::yield();
  }
  Expect(state.call_budget->used() == 0 && state.open_streams == 0,
         "no call outlives its connection");
}

}  // namespace
}  // namespace ragtime::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) ragtime::fuzz::CheckConnection(data[0], ragtime::fuzz::Text(data + 1, size - 1));
  return 0;
}
