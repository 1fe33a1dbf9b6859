#include "server/http/routes.h"

#include <nlohmann/json.hpp>

#include "base/status.h"
#include "server/api/metadata.h"

namespace ragtime {
namespace {

using Get = HttpPort::Get;
using Json = nlohmann::ordered_json;

// Paths bring bytes that need not be UTF-8.
HttpPort::Reply Respond(int status, const Json& body) {
  return {status, body.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

HttpPort::Reply Refuse(const absl::Status& status) {
  const int code = absl::IsNotFound(status)           ? 404
                   : absl::IsUnauthenticated(status)  ? 401
                   : absl::IsPermissionDenied(status) ? 403
                                                      : 400;
  return Respond(code, {{"error", MessageOf(status)}});
}

HttpPort::Reply ServerMetadata() {
  inference::ServerMetadataResponse server;
  Report(server);
  return Respond(200, {{"name", server.name()},
                       {"version", server.version()},
                       {"extensions", server.extensions()}});
}

HttpPort::Reply ModelMetadata(Backend& backend, const Get& get) {
  inference::ModelMetadataRequest request;
  request.set_name(get.groups[0]);
  request.set_version(get.groups[1]);
  inference::ModelMetadataResponse model;
  if (const absl::Status status = Report(backend, request, model); !status.ok()) {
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

HttpPort::Routes ProbeRoutes(Backend& backend) {
  const auto guarded = [&backend](auto route) {
    return [&backend, route](const Get& get) {
      const absl::Status authorised = backend.guard.CheckHttp(get.authorization);
      return authorised.ok() ? route(get) : Refuse(authorised);
    };
  };
  const auto ready = [&backend](const Get&) {
    const bool is_ready = backend.repository.ready();
    return Respond(is_ready ? 200 : 400, {{"ready", is_ready}});
  };
  const auto model_ready = [&backend](const Get& get) {
    const absl::Status status = backend.repository.Find(get.groups[0], get.groups[1]).status();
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
          {model, guarded([&backend](const Get& get) { return ModelMetadata(backend, get); })},
          {model + "/ready", model_ready}};
}

HttpPort::Routes MetricsRoutes(Backend& backend) {
  const auto metrics = [&backend](const Get&) -> HttpPort::Reply {
    return {200, backend.metrics.Text(backend.repository, backend.scheduler, backend.admission),
            "text/plain; version=0.0.4"};
  };
  return {{"/metrics", metrics}};
}

}  // namespace ragtime
