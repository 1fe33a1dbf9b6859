// The routes of text-embeddings-inference that only use a model's tokenizer.

#include "engine/json/writer.h"
#include "server/core/tensor_parsing.h"
#include "server/rest/json_replies.h"
#include "server/rest/routes.h"
#include "server/rest/text_codec.h"

namespace ragtime {
namespace {

class TokenizerCodec : public TextCodec {
 public:
  using TextCodec::TextCodec;

 protected:
  bool MayMean(const text::TextModel& /*model*/) const final { return true; }
  absl::StatusOr<std::vector<OutputRequest>> Outputs(const Servable& servable) const final {
    RAGTIME_RETURN_IF_ERROR(servable.text.status());
    return std::vector<OutputRequest>();
  }
};

class TokenizeCodec final : public TokenizerCodec {
 public:
  using TokenizerCodec::TokenizerCodec;

  // A token's text is the part of the input that it stands for. One that stands for no part, such
  // as [CLS] or a token of the prompt, has the vocabulary's spelling.
  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& /*limits*/,
                               Results /*results*/) const override {
    std::vector<int64_t> sizes;
    for (const text::Tokens& tokens : batch().tokens) sizes.push_back(std::ssize(tokens));
    const auto write = [model = *servable.text, texts = texts_](int64_t text, int64_t place,
                                                                std::string& to) {
      const text::TextInput& input = texts->batch.inputs[text];
      const text::Token& token = texts->batch.tokens[text][place];
      const auto offset = [&](int32_t byte) {
        return token.is_inserted() ? "null" : std::to_string(byte);
      };
      const std::string* spelling = model->tokenizer->TokenOf(token.id);
      const std::string_view part =
          token.bytes.In(token.in_pair ? input.pair.value_or("") : input.text);
      to += fmt::format(R"({{"id":{},"text":{},"special":{},"start":{},"stop":{}}})", token.id,
                        JsonString(token.bytes.end == 0 && spelling != nullptr ? *spelling : part),
                        token.is_inserted(), offset(token.bytes.begin), offset(token.bytes.end));
    };
    return JsonLists(sizes, HeldBytes(), write);
  }

 private:
  void ReadBody(JsonValue body) override {
    batch().options.inserts_tokens = body["add_special_tokens"].BoolOr(true);
    // Texts of any length are tokenized, unless the request asks what the model would get.
    batch().options.runs_model = batch().options.truncates.value_or(false);
    const JsonValue inputs = body["inputs"];
    if (!inputs.is_array()) return ReadTextOrPair(inputs);
    if (inputs.size() == 0) inputs.Fail("is empty");
    for (const JsonValue input : inputs) ReadTextOrPair(input);
  }
};

class DecodeCodec final : public TokenizerCodec {
 public:
  using TokenizerCodec::TokenizerCodec;

  text::TextBatch* texts() override { return nullptr; }

  // Each of the decoder's stages makes a copy of the tokens.
  int64_t AddedBytes(const Servable& servable, const Limits& /*limits*/) const override {
    if (!servable.text.ok()) return 0;
    int64_t bytes = 0;
    for (const std::vector<int32_t>& ids : lists_) {
      for (const int32_t id : ids) {
        const std::string* token = TextModelOf(servable).tokenizer->TokenOf(id);
        if (token != nullptr) bytes += 6 * std::ssize(*token) + 64;
      }
    }
    return bytes;
  }

  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& limits,
                               Results /*results*/) const override {
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(std::ssize(lists_), limits.sequences));
    const text::Tokenizer& tokenizer = *TextModelOf(servable).tokenizer;
    std::string json;
    for (const std::vector<int32_t>& ids : lists_) {
      for (const int32_t id : ids) {
        if (tokenizer.TokenOf(id) == nullptr)
          return Invalid("{} is not an id of the vocabulary", id);
      }
      RAGTIME_ASSIGN_OR_RETURN(const std::string text, tokenizer.Decode(ids, skips_special_));
      json.append(json.empty() ? "[" : ",").append(JsonString(text));
      RAGTIME_RETURN_IF_ERROR(CheckReplySize(std::ssize(json), limits.reply_bytes));
    }
    return Reply(std::move(json) + "]");
  }

 private:
  void ReadBody(JsonValue body) override {
    skips_special_ = body["skip_special_tokens"].BoolOr(true);
    const auto read = [this](JsonValue ids) {
      if (!ids.is_array()) ids.Expected("a list of token ids");
      std::vector<int32_t>& list = lists_.emplace_back();
      for (const JsonValue id : ids) list.push_back(static_cast<int32_t>(id.Int(0, INT32_MAX)));
    };
    const JsonValue ids = body["ids"];
    if (ids.size() == 0 || !ids.At(0).is_array()) return read(ids);
    for (const JsonValue list : ids) read(list);
  }

  std::vector<std::vector<int32_t>> lists_;
  bool skips_special_ = true;
};

}  // namespace

HttpRoutes TokenRoutes() {
  return {InferenceRoute<TokenizeCodec>("/tokenize", HttpApi::kTextEmbeddings),
          InferenceRoute<DecodeCodec>("/decode", HttpApi::kTextEmbeddings)};
}

}  // namespace ragtime
