#include "server/heartbeat.h"

#include <condition_variable>

#include "inference/service.grpc.pb.h"

namespace ragtime {

std::jthread StartHeartbeat(grpc::Server& server) {
  constexpr std::chrono::milliseconds kInterval{500};
  return std::jthread([=, channel = server.InProcessChannel({})](const std::stop_token& stop) {
    inference::GRPCInferenceService::Stub stub(channel);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any alarm;
    while (!alarm.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
      grpc::ClientContext context;
      inference::ServerLiveResponse reply;
      stub.ServerLive(&context, {}, &reply);
    }
  });
}

}  // namespace ragtime
