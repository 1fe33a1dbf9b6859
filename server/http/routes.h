#ifndef RAGTIME_SERVER_HTTP_ROUTES_H_
#define RAGTIME_SERVER_HTTP_ROUTES_H_

#include "server/http/message.h"
#include "server/server_state.h"

namespace ragtime {

// Returns the Open Inference Protocol's routes for health and metadata.
HttpRoutes ProbeRoutes(ServerState& state);

// Returns the route /metrics, for Prometheus.
HttpRoutes MetricsRoutes(ServerState& state);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_ROUTES_H_
