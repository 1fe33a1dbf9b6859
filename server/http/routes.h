#ifndef RAGTIME_SERVER_HTTP_ROUTES_H_
#define RAGTIME_SERVER_HTTP_ROUTES_H_

#include "server/http/listener.h"
#include "server/server_state.h"

namespace ragtime {

// The Open Inference Protocol's health and metadata.
HttpListener::Routes ProbeRoutes(ServerState& state);

HttpListener::Routes MetricsRoutes(ServerState& state);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_ROUTES_H_
