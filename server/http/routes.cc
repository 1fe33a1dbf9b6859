#include "server/http/routes.h"

#include <nlohmann/json.hpp>

#include "base/status.h"
#include "server/api/metadata.h"

namespace ragtime {
namespace {

using Get = HttpListener::Get;
using Json = nlohmann::ordered_json;

// Paths bring bytes that need not be UTF-8.
HttpListener::Reply Respond(int status, const Json& body) {
  return {status, body.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

HttpListener::Reply Refuse(const absl::Status& status) {
  const int code = absl::IsNotFound(status)           ? 404
                   : absl::IsUnauthenticated(status)  ? 401
                   : absl::IsPermissionDenied(status) ? 403
                                                      : 400;
  return Respond(code, {{"error", MessageOf(status)}});
}

HttpListener::Reply ServerMetadata() {
  inference::ServerMetadataResponse server;
  Report(server);
  return Respond(200, {{"name", server.name()},
                       {"version", server.version()},
                       {"extensions", server.extensions()}});
}

HttpListener::Reply ModelMetadata(ServerState& state, const Get& get) {
  inference::ModelMetadataRequest request;
  request.set_name(get.groups[0]);
  request.set_version(get.groups[1]);
  inference::ModelMetadataResponse model;
  if (const absl::Status status = Report(state, request, model); !status.ok()) {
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
  return Respond(200, {{"name", model.name()},
                       {"versions", model.versions()},
                       {"platform", model.platform()},
                       {"inputs", list(model.inputs())},
                       {"outputs", list(model.outputs())}});
}

}  // namespace

HttpListener::Routes ProbeRoutes(ServerState& state) {
  const auto guarded = [&state](auto route) {
    return [&state, route](const Get& get) {
      const absl::Status authorised = state.authenticator.CheckHttp(get.authorization);
      return authorised.ok() ? route(get) : Refuse(authorised);
    };
  };
  const auto ready = [&state](const Get&) {
    const bool is_ready = state.repository.ready();
    return Respond(is_ready ? 200 : 400, {{"ready", is_ready}});
  };
  const auto model_ready = [&state](const Get& get) {
    const absl::Status status = state.repository.Find(get.groups[0], get.groups[1]).status();
    return Respond(status.ok() ? 200 : Refuse(status).status,
                   {{"name", get.groups[0]}, {"ready", status.ok()}});
  };
  // The bounds keep std::regex, which recurses for each character, from overflowing its stack.
  const std::string model = "/v2/models/([^/]{1,255})(?:/versions/([^/]{1,20}))?";
  return {{"/v2/?", guarded([](const Get&) { return ServerMetadata(); })},
          {"/v2/health/live",
           [](const Get&) {
             return Respond(200, {{"live", true}});
           }},
          {"/v2/health/ready", ready},
          {model, guarded([&state](const Get& get) { return ModelMetadata(state, get); })},
          {model + "/ready", model_ready}};
}

HttpListener::Routes MetricsRoutes(ServerState& state) {
  const auto metrics = [&state](const Get&) -> HttpListener::Reply {
    return {200, state.metrics.Text(state.repository, state.scheduler, state.admission),
            "text/plain; version=0.0.4"};
  };
  return {{"/metrics", metrics}};
}

}  // namespace ragtime
