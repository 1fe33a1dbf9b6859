// The routes of the HTTP ports. Each family of clients has a file of its own in this folder.

#ifndef RAGTIME_SERVER_REST_ROUTES_H_
#define RAGTIME_SERVER_REST_ROUTES_H_

#include "server/api/model_control.h"
#include "server/http/message.h"
#include "server/server_state.h"

namespace ragtime {

// A model's name may have slashes, so a pattern that ends with one must come after the longer ones.
inline const std::string kModelPattern = "/v2/models/(.+?)(?:/versions/([^/]+))?";

// Returns all the routes of the HTTP and HTTPS ports.
HttpRoutes AllRoutes(ServerState& state, const ModelControl& control);
// Returns the route /metrics, for Prometheus.
HttpRoutes MetricsRoutes(ServerState& state);

// These are the parts of AllRoutes.
HttpRoutes OpenAiRoutes(ServerState& state);
HttpRoutes TextEmbeddingsRoutes(ServerState& state);
HttpRoutes CompletionRoutes();
HttpRoutes TokenRoutes();
HttpRoute CohereRoute();
HttpRoute PredictRoute();
HttpRoute ModelInferRoute();
HttpRoutes ManagementRoutes(ServerState& state, const ModelControl& control);

// Returns a route that answers GET with JSON.
HttpRoute MetadataRoute(std::string pattern, HttpApi api,
                        std::function<absl::StatusOr<std::string>(const HttpRequest&)> json);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REST_ROUTES_H_
