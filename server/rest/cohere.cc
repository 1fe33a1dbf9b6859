// Cohere's route for reranking, which Jina's clients use too.

#include "engine/json/writer.h"
#include "server/rest/json_replies.h"
#include "server/rest/routes.h"
#include "server/rest/text_codec.h"

namespace ragtime {
namespace {

class CohereRerank final : public RerankingCodec {
 public:
  using RerankingCodec::RerankingCodec;

  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& /*limits*/,
                               Results results) const override {
    const std::vector<Rank> ranks = Ranks(servable, results, /*are_raw=*/false);
    const auto write = [ranks, texts = returns_documents_ ? texts_ : nullptr](int64_t place,
                                                                              std::string& to) {
      const auto [index, score] = ranks[place];
      to += fmt::format(R"({{"index":{},"relevance_score":{})", index, JsonNumber(score));
      if (texts != nullptr) {
        to += R"(,"document":{"text":)" + JsonString(texts->batch.inputs[index].pair.value_or("")) +
              "}";
      }
      to += '}';
    };
    return Between(R"({"results":)",
                   JsonList(std::min(std::ssize(ranks), top_n_), HeldBytes(), write),
                   fmt::format(R"(,"model":{},"usage":{{"total_tokens":{}}}}})",
                               JsonString(servable.name), CountTokens()));
  }

 private:
  void ReadBody(JsonValue body) override {
    const std::string& query = body["query"].String();
    const JsonValue documents = body["documents"];
    if (documents.size() == 0) documents.Expected("a list of at least one text");
    for (const JsonValue each : documents) {
      batch().inputs.push_back({query, (each.is_object() ? each["text"] : each).String()});
    }
    top_n_ = body["top_n"].OptionalInt(1).value_or(INT64_MAX);
    returns_documents_ = body["return_documents"].BoolOr(false);

    // A request with this limit has asked for truncation.
    text::TextOptions& options = batch().options;
    options.most_pair_tokens = body["max_tokens_per_doc"].OptionalInt(1);
    if (options.most_pair_tokens && !options.truncates) options.truncates = true;
    for (const JsonValue field : body["rank_fields"]) {
      if (field.String() != "text") field.Expected(R"("text", since no other field is ranked)");
    }
    if (body["max_chunks_per_doc"].OptionalInt(1) > 1) {
      body["max_chunks_per_doc"].Fail(
          "is not supported: cut the documents up, or ask for \"truncate\"");
    }
  }

  int64_t top_n_ = 0;
  bool returns_documents_ = false;
};

}  // namespace

HttpRoute CohereRoute() { return InferenceRoute<CohereRerank>("/v[12]/rerank", HttpApi::kCohere); }

}  // namespace ragtime
