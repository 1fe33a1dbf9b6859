#ifndef RAGTIME_SERVER_HEARTBEAT_H_
#define RAGTIME_SERVER_HEARTBEAT_H_

#include <grpcpp/server.h>

#include <thread>

namespace ragtime {

// The threads behind gRPC 1.51's callback API sleep for 100 ms after each second without an event,
// and a request that arrives then has to wait. Until the returned thread is destroyed, it gives
// them an event twice a second, by calling ServerLive within the process.
std::jthread StartHeartbeat(grpc::Server& server);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HEARTBEAT_H_
