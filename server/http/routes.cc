#include "server/http/routes.h"

#include <nlohmann/json.hpp>

#include "base/status.h"
#include "server/api/metadata.h"

namespace ragtime {
namespace {

using Json = nlohmann::ordered_json;

int HttpStatusOf(const absl::Status& status) {
  if (status.ok()) return 200;
  if (absl::IsUnauthenticated(status)) return 401;
  if (absl::IsPermissionDenied(status)) return 403;
  if (absl::IsNotFound(status)) return 404;
  return 400;
}

HttpReply Refuse(const absl::Status& status) {
  return HttpReply::Error(HttpStatusOf(status), MessageOf(status));
}

HttpReply ServerMetadata() {
  inference::ServerMetadataResponse server;
  metadata::ServerMetadata(server);
  return HttpReply::Json(200, {{"name", server.name()},
                               {"version", server.version()},
                               {"extensions", server.extensions()}});
}

HttpReply ModelMetadata(ServerState& state, const HttpGet& get) {
  inference::ModelMetadataRequest request;
  request.set_name(get.groups[0]);
  request.set_version(get.groups[1]);
  inference::ModelMetadataResponse model;
  if (const absl::Status status = metadata::ModelMetadata(state, request, model); !status.ok()) {
    return Refuse(status);
  }
  const auto list = [](const auto& tensors) {
    Json json = Json::array();
    for (const auto& tensor : tensors) {
      json.push_back(
          {{"name", tensor.name()}, {"datatype", tensor.datatype()}, {"shape", tensor.shape()}});
    }
    return json;
  };
  return HttpReply::Json(200, {{"name", model.name()},
                               {"versions", model.versions()},
                               {"platform", model.platform()},
                               {"inputs", list(model.inputs())},
                               {"outputs", list(model.outputs())}});
}

}  // namespace

HttpRoutes ProbeRoutes(ServerState& state) {
  const auto guarded = [&state](auto route) {
    return [&state, route](const HttpGet& get) {
      const absl::Status authorised = state.authenticator->CheckHttp(get.authorization);
      return authorised.ok() ? route(get) : Refuse(authorised);
    };
  };
  const auto ready = [&state](const HttpGet&) {
    const bool is_ready = state.ready();
    return HttpReply::Json(is_ready ? 200 : 400, {{"ready", is_ready}});
  };
  const auto model_ready = [&state](const HttpGet& get) {
    const absl::Status status = state.repository.Find(get.groups[0], get.groups[1]).status();
    return HttpReply::Json(HttpStatusOf(status), {{"name", get.groups[0]}, {"ready", status.ok()}});
  };
  const std::string model = "/v2/models/([^/]+)(?:/versions/([^/]+))?";
  return {{"/v2/?", guarded([](const HttpGet&) { return ServerMetadata(); })},
          {"/v2/health/live",
           [](const HttpGet&) {
             return HttpReply::Json(200, {{"live", true}});
           }},
          {"/v2/health/ready", ready},
          {model, guarded([&state](const HttpGet& get) { return ModelMetadata(state, get); })},
          {model + "/ready", model_ready}};
}

HttpRoutes MetricsRoutes(ServerState& state) {
  const auto metrics = [&state](const HttpGet&) -> HttpReply {
    return {200, state.metrics.Text(state), "text/plain; version=0.0.4"};
  };
  return {{"/metrics", metrics}};
}

}  // namespace ragtime
