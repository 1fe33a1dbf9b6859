// OpenAI's routes for embeddings and models.

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "engine/json/writer.h"
#include "server/rest/json_replies.h"
#include "server/rest/routes.h"
#include "server/rest/text_codec.h"

namespace ragtime {
namespace {

class OpenAiEmbeddings final : public EmbeddingCodec {
 public:
  using EmbeddingCodec::EmbeddingCodec;

  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& /*limits*/,
                               Results results) const override {
    const auto vectors = Embed(servable, results);
    const auto write = [vectors, in_base64 = in_base64_](int64_t index, std::string& to) {
      const absl::Span<const float> row = vectors->Row(index);
      to += fmt::format(R"({{"object":"embedding","index":{},"embedding":)", index);
      if (in_base64) {
        const absl::string_view bytes(reinterpret_cast<const char*>(row.data()),
                                      row.size() * sizeof(float));
        to.append("\"").append(absl::Base64Escape(bytes)).append("\"");
      } else {
        AppendJson(row, to);
      }
      to += '}';
    };
    return Between(
        R"({"object":"list","data":)",
        JsonList(std::ssize(results[0]), vectors->byte_size(), write),
        fmt::format(R"(,"model":{0},"usage":{{"prompt_tokens":{1},"total_tokens":{1}}}}})",
                    JsonString(servable.name), CountTokens()));
  }

 private:
  void ReadBody(JsonValue body) override {
    ReadTextsOrIds(body["input"]);
    options_.dimensions = body["dimensions"].OptionalInt(1);
    const std::string format = body["encoding_format"].StringOr("float");
    in_base64_ = format == "base64";
    if (!in_base64_ && format != "float")
      body["encoding_format"].Expected(R"("float" or "base64")");
  }

  bool in_base64_ = false;
};

std::string ModelObject(const std::string& name) {
  return fmt::format(R"({{"id":{},"object":"model","created":0,"owned_by":"ragtime"}})",
                     JsonString(name));
}

}  // namespace

HttpRoutes OpenAiRoutes(ServerState& state) {
  const auto list = [&state](const HttpRequest&) {
    std::vector<std::string> models;
    for (const auto& [name, entry] : state.repository.List()) {
      if (!entry.versions.empty()) models.push_back(ModelObject(name));
    }
    return fmt::format(R"({{"object":"list","data":[{}]}})", absl::StrJoin(models, ","));
  };
  const auto one = [&state](const HttpRequest& request) -> absl::StatusOr<std::string> {
    RAGTIME_RETURN_IF_ERROR(state.repository.Find(request.groups[0], "").status());
    return ModelObject(request.groups[0]);
  };
  // A client whose base URL lacks /v1 works too.
  return {InferenceRoute<OpenAiEmbeddings>("(?:/v1)?/embeddings", HttpApi::kOpenAi),
          MetadataRoute("(?:/v1)?/models", HttpApi::kOpenAi, list),
          MetadataRoute("(?:/v1)?/models/(.+)", HttpApi::kOpenAi, one)};
}

}  // namespace ragtime
