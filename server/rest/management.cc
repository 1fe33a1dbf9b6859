// The routes for health, metadata, statistics and the model repository, as Triton has them.

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/json/reader.h"
#include "engine/json/writer.h"
#include "server/api/metadata.h"
#include "server/rest/json_replies.h"
#include "server/rest/routes.h"

namespace ragtime {
namespace {

namespace oip = inference;
using Kind = HttpRoute::Kind;
using Change = ModelControl::Change;

HttpRoute Probe(std::string pattern, std::function<HttpReply(const HttpRequest&)> answer) {
  return {.method = "GET",
          .pattern = std::move(pattern),
          .kind = Kind::kProbe,
          .answer = std::move(answer)};
}

HttpReply ModelReady(const ServerState& state, const HttpRequest& request) {
  const absl::Status status = state.repository.Find(request.groups[0], request.groups[1]).status();
  return {
      Reply(fmt::format(R"({{"name":{},"ready":{}}})", JsonString(request.groups[0]), status.ok())),
      status.ok()                ? 200
      : absl::IsNotFound(status) ? 404
                                 : 400};
}

// Makes a route of one of the functions in metadata.h. Its pattern captures a name and a version.
template <typename Request, typename Response>
HttpRoute OfModel(ServerState& state, std::string pattern,
                  absl::Status (*fill)(ServerState&, const Request&, Response&)) {
  const auto json = [&state, fill](const HttpRequest& http) -> absl::StatusOr<std::string> {
    Request request;
    request.set_name(http.groups[0]);
    request.set_version(http.groups[1]);
    Response response;
    RAGTIME_RETURN_IF_ERROR(fill(state, request, response));
    if constexpr (std::is_same_v<Response, oip::ModelConfigResponse>)
      return JsonOf(response.config());
    return JsonOf(response);
  };
  return MetadataRoute(std::move(pattern), HttpApi::kOpenInference, json);
}

// Joins what ListModels and Describe say.
std::string DescribeAll(ServerState& state) {
  v1::ListModelsResponse list;
  metadata::ListModels(state, {}, list).IgnoreError();
  std::vector<std::string> models;
  for (const v1::ModelState& model : list.models()) {
    v1::DescribeRequest request;
    request.set_model(model.name());
    request.set_version(model.version());
    v1::DescribeResponse description;
    const bool is_served = metadata::Describe(state, request, description).ok();
    models.push_back("{" + JsonMembers(model) +
                     (is_served ? R"(,"description":)" + JsonOf(description) : "") + "}");
  }
  return R"({"models":[)" + absl::StrJoin(models, ",") + "]}";
}

// An empty body stands for an empty object.
absl::Status ReadBody(const HttpRequest& request, absl::FunctionRef<void(JsonValue)> read) {
  RAGTIME_ASSIGN_OR_RETURN(const JsonDocument document,
                           JsonDocument::Parse(request.body.empty() ? "{}" : request.body));
  read(document.root());
  return document.status();
}

void Index(const ModelControl& control, const HttpRequest& http,
           const HttpRoute::Respond& respond) {
  oip::RepositoryIndexRequest request;
  const absl::Status status =
      ReadBody(http, [&](JsonValue body) { request.set_ready(body["ready"].BoolOr(false)); });
  if (!status.ok()) return respond(status);
  control.index(request, [respond](const absl::StatusOr<oip::RepositoryIndexResponse>& index) {
    if (!index.ok()) return respond(index.status());
    // Triton leaves out the fields that are empty.
    const auto write = [](std::string* to, const oip::RepositoryIndexResponse::ModelIndex& model) {
      *to += R"({"name":)" + JsonString(model.name());
      for (const auto& [key, value] : {std::pair("version", model.version()),
                                       {"state", model.state()},
                                       {"reason", model.reason()}}) {
        if (!value.empty()) *to += fmt::format(R"(,"{}":{})", key, JsonString(value));
      }
      *to += '}';
    };
    respond(HttpReply{Reply("[" + absl::StrJoin(index->models(), ",", write) + "]")});
  });
}

void LoadOrUnload(const ModelControl& control, const HttpRequest& http,
                  const HttpRoute::Respond& respond) {
  const Change change = http.groups[1] == "load" ? Change::kLoad : Change::kUnload;
  bool has_parameters = false;
  const absl::Status status = ReadBody(http, [&](JsonValue body) {
    body["parameters"].ForEachMember([&](const std::string&, JsonValue) { has_parameters = true; });
  });
  if (!status.ok()) return respond(status);
  if (has_parameters && change == Change::kLoad) {
    return respond(absl::InvalidArgumentError(ModelControl::kLoadTakesNoParameters));
  }
  control.change(change, http.groups[0], [respond](const absl::Status& outcome) {
    respond(outcome.ok() ? absl::StatusOr<HttpReply>(HttpReply{Reply("{}")}) : outcome);
  });
}

}  // namespace

HttpRoutes ManagementRoutes(ServerState& state, const ModelControl& control) {
  constexpr HttpApi kApi = HttpApi::kOpenInference;
  const auto ready = [&state](const HttpRequest&) -> HttpReply {
    const bool is_ready = state.ready();
    return {Reply(fmt::format(R"({{"ready":{}}})", is_ready)), is_ready ? 200 : 400};
  };
  const auto server = [](const HttpRequest&) {
    oip::ServerMetadataResponse response;
    metadata::ServerMetadata(response);
    return JsonOf(response);
  };
  return {Probe("/v2/health/live",
                [](const HttpRequest&) { return HttpReply{Reply(R"({"live":true})")}; }),
          Probe("/v2/health/ready", ready),
          Probe(kModelPattern + "/ready", std::bind_front(ModelReady, std::cref(state))),
          MetadataRoute("/v2/?", kApi, server),
          MetadataRoute("/ragtime/v1/models", kApi,
                        [&state](const HttpRequest&) { return DescribeAll(state); }),
          OfModel(state, "/v2/models()()/stats", metadata::ModelStatistics),
          OfModel(state, kModelPattern + "/stats", metadata::ModelStatistics),
          OfModel(state, kModelPattern + "/config", metadata::ModelConfig),
          OfModel(state, kModelPattern, metadata::ModelMetadata),
          {"POST", "/v2/repository/index", Kind::kMetadata, kApi, nullptr,
           std::bind_front(Index, control)},
          {"POST", "/v2/repository/models/(.+)/(load|unload)", Kind::kInference, kApi, nullptr,
           std::bind_front(LoadOrUnload, control)}};
}

}  // namespace ragtime
