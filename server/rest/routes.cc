#include "server/rest/routes.h"

#include "base/status.h"
#include "static_files.h"

namespace ragtime {
namespace {

using Kind = HttpRoute::Kind;

// The page loads nothing from elsewhere, and runs no script but its own file.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

HttpRoute StaticFile(std::string pattern, Kind kind, const char* type, std::string_view bytes) {
  const auto answer = [=](const HttpRequest&) {
    const auto copy = [bytes](int64_t offset, absl::Span<char> to) {
      bytes.copy(to.data(), to.size(), offset);
    };
    return HttpReply{.body = Reply(std::ssize(bytes), 0, copy),
                     .fields = {{"Content-Type", type},
                                {"Content-Security-Policy", kPagePolicy},
                                {"Cache-Control", "no-cache"}}};
  };
  return {.method = "GET", .pattern = std::move(pattern), .kind = kind, .answer = answer};
}

}  // namespace

HttpRoute MetadataRoute(std::string pattern, HttpApi api,
                        std::function<absl::StatusOr<std::string>(const HttpRequest&)> json) {
  return {"GET", std::move(pattern), Kind::kMetadata, api,
          [json = std::move(json)](const HttpRequest& request) -> absl::StatusOr<HttpReply> {
            RAGTIME_ASSIGN_OR_RETURN(std::string text, json(request));
            return HttpReply{Reply(std::move(text))};
          }};
}

HttpRoutes AllRoutes(ServerState& state, const ModelControl& control) {
  HttpRoutes all;
  for (const HttpRoutes& part :
       {OpenAiRoutes(state),
        CompletionRoutes(),
        TextEmbeddingsRoutes(state),
        TokenRoutes(),
        {CohereRoute(), PredictRoute(), ModelInferRoute()},
        ManagementRoutes(state, control),
        {StaticFile("/", Kind::kPage, "text/html; charset=utf-8", files::index_html),
         StaticFile("/page\\.css", Kind::kPage, "text/css; charset=utf-8", files::page_css),
         StaticFile("/page\\.js", Kind::kPage, "text/javascript; charset=utf-8", files::page_js),
         StaticFile("/chat\\.js", Kind::kPage, "text/javascript; charset=utf-8", files::chat_js),
         StaticFile("/shared\\.js", Kind::kPage, "text/javascript; charset=utf-8",
                    files::shared_js),
         StaticFile("/openapi\\.yaml", Kind::kMetadata, "application/yaml",
                    files::openapi_yaml)}}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

HttpRoutes MetricsRoutes(ServerState& state) {
  const auto metrics = [&state](const HttpRequest&) {
    return HttpReply{.body = Reply(state.metrics.Text(state)),
                     .fields = {{"Content-Type", "text/plain; version=0.0.4"}}};
  };
  return {{.method = "GET", .pattern = "/metrics", .kind = Kind::kProbe, .answer = metrics}};
}

}  // namespace ragtime
