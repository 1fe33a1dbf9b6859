// The bases of the codecs for routes that take texts.

#ifndef RAGTIME_SERVER_REST_TEXT_CODEC_H_
#define RAGTIME_SERVER_REST_TEXT_CODEC_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/api/text_request.h"
#include "server/rest/json_codec.h"

namespace ragtime {

// Returns the model of this name. Without a name, it returns the server's only model, or else the
// only one that `is_able`.
absl::StatusOr<std::shared_ptr<const Servable>> FindAbleModel(
    const Repository& repository, const std::string& name,
    absl::FunctionRef<bool(const Servable&)> is_able);
// Does the same among the models that take texts.
absl::StatusOr<std::shared_ptr<const Servable>> FindTextModel(
    const Repository& repository, const std::string& name,
    absl::FunctionRef<bool(const text::TextModel&)> is_able);

// Reads the model's name and the options for tokenizing, which all those routes have in common.
class TextCodec : public JsonCodec<Codec> {
 public:
  using JsonCodec::JsonCodec;

  const std::string& model() const final { return model_; }
  absl::StatusOr<std::shared_ptr<const Servable>> FindModel(
      const Repository& repository) const final;
  text::TextBatch* texts() override { return &texts_->batch; }
  absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) override;

 protected:
  // A reply that is written as it is sent shares this with the codec.
  struct Texts {
    JsonDocument document;  // The batch points into it.
    text::TextBatch batch;
  };

  // Reads what is particular to the route.
  virtual void ReadBody(JsonValue body) = 0;
  // Returns what the model must compute, or why it cannot serve this route.
  virtual absl::StatusOr<std::vector<OutputRequest>> Outputs(const Servable& servable) const = 0;
  // Whether a request that names no model may mean this one.
  virtual bool MayMean(const text::TextModel& model) const = 0;

  void ReadOptions(JsonValue options);
  // Takes a text, a list of ids, or a list of either.
  void ReadTextsOrIds(JsonValue inputs);
  // Takes a text, or a list that has a text or a pair of them.
  void ReadTextOrPair(JsonValue input);

  text::TextBatch& batch() const { return texts_->batch; }
  int64_t CountTokens() const;
  // Returns about how much memory `texts_` holds.
  int64_t HeldBytes() const;

  const std::shared_ptr<Texts> texts_ = std::make_shared<Texts>();

 private:
  void Read(const JsonDocument& document, std::string_view& binary) final;

  std::string model_;
};

// Gives a vector for each text.
class EmbeddingCodec : public TextCodec {
 public:
  using TextCodec::TextCodec;

 protected:
  absl::StatusOr<std::vector<OutputRequest>> Outputs(const Servable& servable) const final;
  bool MayMean(const text::TextModel& model) const final;
  std::shared_ptr<const text::Embeddings> Embed(const Servable& servable,
                                                const Results& results) const;

  text::EmbeddingOptions options_;
};

// Gives a score for each pair of the query and a text.
class RerankingCodec : public TextCodec {
 public:
  using TextCodec::TextCodec;

 protected:
  struct Rank {
    int64_t index;
    float score;
  };

  absl::StatusOr<std::vector<OutputRequest>> Outputs(const Servable& servable) const final;
  bool MayMean(const text::TextModel& model) const final;
  // Returns the best first. Texts of equal score stay in their order.
  std::vector<Rank> Ranks(const Servable& servable, const Results& results, bool are_raw) const;
};

// Orders scores from the highest down, with NaN last.
inline bool IsHigherScore(float a, float b) { return a > b || (std::isnan(b) && !std::isnan(a)); }

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REST_TEXT_CODEC_H_
