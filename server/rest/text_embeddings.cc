// The routes of Hugging Face's text-embeddings-inference that run or describe a model.

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "engine/json/writer.h"
#include "server/rest/json_replies.h"
#include "server/rest/routes.h"
#include "server/rest/text_codec.h"

namespace ragtime {
namespace {

using Task = text::TextModel::Task;
constexpr HttpApi kApi = HttpApi::kTextEmbeddings;

class EmbedCodec final : public EmbeddingCodec {
 public:
  using EmbeddingCodec::EmbeddingCodec;

  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& /*limits*/,
                               Results results) const override {
    const auto vectors = Embed(servable, results);
    const int64_t count = std::ssize(results[0]);
    if (!compares_) {
      return JsonList(count, vectors->byte_size(), [vectors](int64_t index, std::string& to) {
        AppendJson(vectors->Row(index), to);
      });
    }
    return JsonList(count - 1, vectors->byte_size(), [vectors](int64_t index, std::string& to) {
      const absl::Span<const float> source = vectors->Row(0), other = vectors->Row(index + 1);
      const double cosine = std::inner_product(source.begin(), source.end(), other.begin(), 0.0);
      AppendJson(static_cast<float>(cosine), to);
    });
  }

 private:
  void ReadBody(JsonValue body) override {
    ReadOptions(body["parameters"]);
    const JsonValue inputs = body["inputs"];
    compares_ = http_.groups.empty() ? inputs.is_object() : http_.groups[0] == "similarity";
    options_.normalizes = compares_ || body["normalize"].BoolOr(true);
    options_.dimensions = body["dimensions"].OptionalInt(1);
    if (!compares_) return ReadTextsOrIds(inputs);
    batch().inputs.push_back({inputs["source_sentence"].String()});
    if (inputs["sentences"].size() == 0)
      inputs["sentences"].Expected("a list of at least one text");
    for (const JsonValue each : inputs["sentences"]) batch().inputs.push_back({each.String()});
  }

  bool compares_ = false;  // Whether the reply has the cosine of the first text to each other one.
};

class EmbedAllCodec final : public TextCodec {
 public:
  using TextCodec::TextCodec;

  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& /*limits*/,
                               Results results) const override {
    const Signature& signature = servable.model->signature();
    const int64_t width =
        signature.outputs[*text::FindTokenVectors(signature)].SequenceShape().back();
    std::vector<int64_t> lengths;
    int64_t held_bytes = 0;
    for (const Tensor& result : results[0]) {
      // A model of fixed length has padding after the tokens.
      lengths.push_back(
          std::min(result.size() / width, std::ssize(batch().tokens[lengths.size()])));
      held_bytes += result.byte_size();
    }
    return JsonLists(
        lengths, held_bytes,
        [width, texts = std::move(results[0])](int64_t text, int64_t token, std::string& to) {
          AppendJson(absl::MakeSpan(texts[text].data<float>() + token * width, width), to);
        });
  }

 private:
  void ReadBody(JsonValue body) override { ReadTextsOrIds(body["inputs"]); }
  bool MayMean(const text::TextModel& model) const override { return !model.classifier.ok(); }
  absl::StatusOr<std::vector<OutputRequest>> Outputs(const Servable& servable) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int output, text::FindTokenVectors(servable.model->signature()));
    return std::vector<OutputRequest>{{output}};
  }
};

class EmbedSparseCodec final : public TextCodec {
 public:
  using TextCodec::TextCodec;

  int64_t AddedBytes(const Servable& servable, const Limits& /*limits*/) const override {
    if (!servable.text.ok() || !MayMean(TextModelOf(servable))) return 0;
    return std::ssize(batch().inputs) * TextModelOf(servable).sparse_embedder->most_bytes();
  }

  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& /*limits*/,
                               Results results) const override {
    std::vector<text::SparseEmbedding> vectors;
    std::vector<int64_t> sizes;
    for (Tensor& result : results[0]) {
      vectors.push_back(TextModelOf(servable).sparse_embedder->Embed(
          std::exchange(result, {}), std::ssize(batch().tokens[vectors.size()])));
      sizes.push_back(std::ssize(vectors.back().values));
    }
    const int64_t held_bytes =
        std::reduce(sizes.begin(), sizes.end()) * int64_t{sizeof(int64_t) + sizeof(float)};
    return JsonLists(sizes, held_bytes,
                     [vectors = std::move(vectors)](int64_t text, int64_t term, std::string& to) {
                       to +=
                           fmt::format(R"({{"index":{},"value":{}}})", vectors[text].indices[term],
                                       JsonNumber(vectors[text].values[term]));
                     });
  }

 private:
  void ReadBody(JsonValue body) override { ReadTextsOrIds(body["inputs"]); }
  bool MayMean(const text::TextModel& model) const override { return model.sparse_embedder.ok(); }
  absl::StatusOr<std::vector<OutputRequest>> Outputs(const Servable& servable) const override {
    const absl::StatusOr<text::SparseEmbedder>& embedder = TextModelOf(servable).sparse_embedder;
    RAGTIME_RETURN_IF_ERROR(embedder.status());
    return std::vector{embedder->output_request()};
  }
};

class RerankCodec final : public RerankingCodec {
 public:
  using RerankingCodec::RerankingCodec;

  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& /*limits*/,
                               Results results) const override {
    const auto write = [ranks = Ranks(servable, results, gives_raw_scores_),
                        texts = returns_text_ ? texts_ : nullptr](int64_t place, std::string& to) {
      const auto [index, score] = ranks[place];
      to += fmt::format(R"({{"index":{},"score":{})", index, JsonNumber(score));
      if (texts != nullptr)
        to += R"(,"text":)" + JsonString(texts->batch.inputs[index].pair.value_or(""));
      to += '}';
    };
    return JsonList(std::ssize(results[0]), HeldBytes(), write);
  }

 private:
  void ReadBody(JsonValue body) override {
    const std::string& query = body["query"].String();
    if (body["texts"].size() == 0) body["texts"].Expected("a list of at least one text");
    for (const JsonValue each : body["texts"]) batch().inputs.push_back({query, each.String()});
    gives_raw_scores_ = body["raw_scores"].BoolOr(false);
    returns_text_ = body["return_text"].BoolOr(false);
  }

  bool gives_raw_scores_ = false;
  bool returns_text_ = false;
};

class ClassifyCodec final : public TextCodec {
 public:
  using TextCodec::TextCodec;

  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& /*limits*/,
                               Results results) const override {
    // The reply may outlive the model, and must not keep its weights.
    const auto classifier =
        std::make_shared<const text::Classifier>(*TextModelOf(servable).classifier);
    if (classifier->labels_tokens) return EncodeSpans(classifier, results[0]);
    const int64_t count = std::ssize(results[0]), held_bytes = count * results[0][0].byte_size();
    // On the route /, huggingface_hub expects even one text's labels in a list.
    const bool is_list = is_batch_ || http_.groups.empty();
    return (is_list ? JsonList : InPieces)(
        count, held_bytes,
        [classifier, are_raw = gives_raw_scores_, logits = std::move(results[0])](int64_t text,
                                                                                  std::string& to) {
          AppendLabels(*classifier, logits[text].data<float>(), are_raw, to);
        });
  }

 private:
  static void AppendLabels(const text::Classifier& classifier, const float* logits, bool are_raw,
                           std::string& to) {
    const std::vector<float> scores = classifier.Probabilities(logits);
    std::vector<int> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, IsHigherScore, [&](int label) { return logits[label]; });
    const auto write = [&](std::string* list, int label) {
      *list += fmt::format(R"({{"score":{},"label":{}}})",
                           JsonNumber(are_raw ? logits[label] : scores[label]),
                           JsonString(classifier.labels[label]));
    };
    to += "[" + absl::StrJoin(order, ",", write) + "]";
  }

  // The spans have the form that the pipelines of transformers give them.
  absl::StatusOr<Reply> EncodeSpans(const std::shared_ptr<const text::Classifier>& classifier,
                                    const std::vector<Tensor>& logits) const {
    if (gives_raw_scores_) return Invalid("the spans of a token classifier have no raw_scores");
    RAGTIME_ASSIGN_OR_RETURN(auto spans, FindSpans(*classifier, batch(), logits));
    const auto write = [](std::string* list, const LabelledSpan& span) {
      *list += fmt::format(R"({{"entity_group":{},"score":{},"word":{},"start":{},"end":{}{}}})",
                           JsonString(span.entity.label), JsonNumber(span.entity.score),
                           JsonString(span.text), span.start, span.end,
                           span.entity.in_pair ? R"(,"in_pair":true)" : "");
    };
    // The spans point into the classifier and the texts.
    return (is_batch_ ? JsonList : InPieces)(
        std::ssize(logits), HeldBytes(),
        [write, classifier, texts = texts_, spans = std::move(spans)](int64_t text,
                                                                      std::string& to) {
          to += "[" + absl::StrJoin(spans[text], ",", write) + "]";
        });
  }

  // A list of two texts is one pair, and only a list of lists is a batch.
  void ReadBody(JsonValue body) override {
    const JsonValue inputs = body["inputs"];
    gives_raw_scores_ = body["raw_scores"].BoolOr(false);
    is_batch_ = inputs.is_array() && inputs.size() > 0 && inputs.At(0).is_array();
    if (is_batch_) {
      for (const JsonValue input : inputs) ReadTextOrPair(input);
    } else {
      ReadTextOrPair(inputs);
    }
  }

  bool MayMean(const text::TextModel& model) const override { return model.classifier.ok(); }
  absl::StatusOr<std::vector<OutputRequest>> Outputs(const Servable& servable) const override {
    const absl::StatusOr<text::Classifier>& classifier = TextModelOf(servable).classifier;
    RAGTIME_RETURN_IF_ERROR(classifier.status());
    return std::vector<OutputRequest>{{classifier->output}};
  }

  bool gives_raw_scores_ = false;
  bool is_batch_ = false;
};

absl::StatusOr<std::shared_ptr<const Servable>> ModelOf(const ServerState& state,
                                                        const HttpRequest& request) {
  RAGTIME_ASSIGN_OR_RETURN(
      auto servable,
      FindTextModel(state.repository, request.model, [](const text::TextModel&) { return true; }));
  RAGTIME_RETURN_IF_ERROR(Within(servable->name, servable->text.status()));
  return servable;
}

// The route / does whatever the model is for.
std::unique_ptr<Codec> CodecForModel(const ServerState& state, const HttpRequest& request) {
  const auto servable = ModelOf(state, request);
  const Task task = servable.ok() ? TextModelOf(**servable).task() : Task::kNone;
  if (task == Task::kNone || task == Task::kEmbedding) return std::make_unique<EmbedCodec>(request);
  if (task == Task::kSparseEmbedding) return std::make_unique<EmbedSparseCodec>(request);
  if (task == Task::kReranking) return std::make_unique<RerankCodec>(request);
  return std::make_unique<ClassifyCodec>(request);
}

std::string TypeOf(const text::TextModel& model) {
  if (model.task() == Task::kSparseEmbedding) return R"({"embedding":{"pooling":"splade"}})";
  if (!model.classifier.ok()) {
    const std::string steps = model.embedder.ok() ? model.embedder->ToString() : "";
    return fmt::format(R"({{"embedding":{{"pooling":"{}"}}}})", steps.substr(0, steps.find(',')));
  }
  std::vector<std::string> by_id, by_label;
  for (const std::string& label : model.classifier->labels) {
    by_label.push_back(fmt::format("{}:{}", JsonString(label), by_id.size()));
    by_id.push_back(fmt::format(R"("{}":{})", by_id.size(), JsonString(label)));
  }
  return fmt::format(R"({{"{}":{{"id2label":{{{}}},"label2id":{{{}}}}}}})",
                     model.task() == Task::kReranking ? "reranker" : "classifier",
                     absl::StrJoin(by_id, ","), absl::StrJoin(by_label, ","));
}

absl::StatusOr<std::string> Info(const ServerState& state, const HttpRequest& request) {
  RAGTIME_ASSIGN_OR_RETURN(const auto servable, ModelOf(state, request));
  const text::TextModel& model = TextModelOf(*servable);
  const int64_t max_length = model.rules.max_length.value_or(text::Tokenizer::kMaxTextBytes);
  const std::map<DType, std::string_view> precisions = {{DType::kFloat32, "float32"},
                                                        {DType::kFloat16, "float16"},
                                                        {DType::kBfloat16, "bfloat16"},
                                                        {DType::kInt8, "int8"}};
  return fmt::format(
      R"({{"model_id":{0},"served_model_name":{0},"model_dtype":"{1}","model_type":{2},)"
      R"("max_concurrent_requests":{3},"max_input_length":{4},"max_batch_tokens":{5},)"
      R"("max_client_batch_size":{6},"auto_truncate":{7},"tokenization_workers":{8},)"
      R"("version":"{9}"}})",
      JsonString(servable->name), precisions.at(servable->model->plan().target().precision),
      TypeOf(model), state.limits.queued_requests, max_length,
      std::max(servable->model->max_rows(), max_length), state.limits.sequences,
      model.rules.truncates, state.small_decoders.threads(), RAGTIME_VERSION);
}

}  // namespace

HttpRoutes TextEmbeddingsRoutes(ServerState& state) {
  const auto health = [&state](const HttpRequest&) -> absl::StatusOr<HttpReply> {
    if (!state.ready()) return absl::UnavailableError("the server is not ready");
    return HttpReply{Reply(R"({"ready":true})")};
  };
  return {InferenceRoute<EmbedCodec>("/(embed|similarity)", kApi),
          InferenceRoute<EmbedAllCodec>("/embed_all", kApi),
          InferenceRoute<EmbedSparseCodec>("/embed_sparse", kApi),
          InferenceRoute<RerankCodec>("/rerank", kApi),
          InferenceRoute<ClassifyCodec>("/(predict)", kApi),
          {"POST", "/", HttpRoute::Kind::kInference, kApi, nullptr, nullptr,
           std::bind_front(CodecForModel, std::cref(state))},
          MetadataRoute("/info", kApi, std::bind_front(Info, std::cref(state))),
          {"GET", "/health", HttpRoute::Kind::kProbe, kApi, health}};
}

}  // namespace ragtime
