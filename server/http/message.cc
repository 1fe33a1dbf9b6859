#include "server/http/message.h"

#include "base/busy.h"
#include "engine/json/writer.h"

namespace ragtime {
namespace {

// Clients try again after 408, 429 and 5xx, so a request that can never succeed gets none of those.
int StatusOf(HttpApi api, const absl::Status& error) {
  using enum absl::StatusCode;
  switch (error.code()) {
    case kInvalidArgument:
    case kFailedPrecondition:
    case kOutOfRange:
    case kUnimplemented:
      return api == HttpApi::kTextEmbeddings ? 422 : 400;
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kAborted:
      return 408;
    case kResourceExhausted:
      return IsBusy(error) ? 429 : 413;
    case kUnavailable:
    case kCancelled:
      return 503;
    case kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

std::string OpenAiError(int status, const std::string& message) {
  const std::map<int, std::string_view> codes = {{401, R"("invalid_api_key")"},
                                                 {404, R"("model_not_found")"},
                                                 {429, R"("rate_limit_exceeded")"}};
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":null,"code":{}}}}})", message,
                     status >= 500 || status == 429 ? "server_error" : "invalid_request_error",
                     codes.contains(status) ? codes.at(status) : "null");
}

std::string TextEmbeddingsError(int status, const std::string& message) {
  const std::map<int, std::string_view> types = {
      {429, "Overloaded"}, {500, "Backend"}, {503, "Unhealthy"}, {504, "Backend"}};
  return fmt::format(R"({{"error":{},"error_type":"{}"}})", message,
                     types.contains(status) ? types.at(status) : "Validation");
}

std::string ErrorBody(HttpApi api, int status, const std::string& message) {
  if (api == HttpApi::kOpenAi) return OpenAiError(status, message);
  if (api == HttpApi::kTextEmbeddings) return TextEmbeddingsError(status, message);
  return fmt::format(R"({{"{}":{}}})", api == HttpApi::kCohere ? "message" : "error", message);
}

}  // namespace

HttpReply ErrorReply(HttpApi api, const absl::Status& error) {
  return ErrorReply(api, StatusOf(api, error), MessageOf(error));
}

HttpReply ErrorReply(HttpApi api, int status, std::string_view message) {
  HttpReply reply = {Reply(ErrorBody(api, status, JsonString(message))), status};
  if (status == 401) reply.fields["WWW-Authenticate"] = "Bearer";
  return reply;
}

}  // namespace ragtime
