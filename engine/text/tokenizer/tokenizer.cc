#include "engine/text/tokenizer/tokenizer.h"

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/utf8.h"
#include "engine/text/tokenizer/added_tokens.h"
#include "engine/text/tokenizer/decoders.h"
#include "engine/text/tokenizer/normalizers.h"
#include "engine/text/tokenizer/post_processor.h"
#include "engine/text/tokenizer/pre_tokenizers.h"
#include "engine/text/tokenizer/subword_model.h"

namespace ragtime::text {
namespace {

// The memory of a text must be known before it is tokenized. Ordinary texts grow at most threefold,
// as Korean does when it is decomposed, but a ligature can become 18 characters.
absl::Status CheckGrowth(int64_t before, int64_t after) {
  if (after <= 4 * before + 4096) return absl::OkStatus();
  return Invalid("the tokenizer's rules make it grow from {} bytes to {}", before, after);
}

}  // namespace

struct Tokenizer::Stages {
  absl::StatusOr<AlignedText> Normalize(std::string_view original, Span part) const {
    AlignedText text(original, part);
    for (const Normalizer& normalize : normalizers) {
      RAGTIME_ASSIGN_OR_RETURN(text, normalize(text));
      RAGTIME_RETURN_IF_ERROR(CheckGrowth(part.size(), text.size()));
    }
    return text;
  }

  absl::StatusOr<Words> CutIntoWords(const AlignedText& text, Span part) const {
    Words words = {.spans = {{0, part.size()}}};
    words.text.AppendPart(text, part);
    for (const PreTokenizer& pre_tokenize : pre_tokenizers) {
      RAGTIME_RETURN_IF_ERROR(pre_tokenize(words));
      RAGTIME_RETURN_IF_ERROR(CheckGrowth(part.size(), words.text.size()));
    }
    return words;
  }

  class Encoder;

  AddedTokens added_tokens;
  std::vector<Normalizer> normalizers;
  std::vector<PreTokenizer> pre_tokenizers;
  std::unique_ptr<const SubwordModel> model;
  PostProcessor post_processor;
  std::vector<Decoder> decoders;
};

// Collects the tokens of one text.
class Tokenizer::Stages::Encoder {
 public:
  Encoder(const Stages& stages, std::string_view text, const std::vector<bool>& is_plain)
      : stages_(stages), text_(text), is_plain_(is_plain) {}

  absl::StatusOr<Tokens> Run() && {
    const auto is_plain = [this](Span bytes) { return IsPlain(bytes); };
    for (const auto& [bytes, id] :
         stages_.added_tokens.Split(AddedTokens::In::kOriginal, text_, is_plain)) {
      if (id) {
        Add(*id, bytes, bytes.In(text_));
        ++word_;
        continue;
      }
      RAGTIME_ASSIGN_OR_RETURN(const AlignedText normalized, stages_.Normalize(text_, bytes));
      RAGTIME_RETURN_IF_ERROR(AddNormalized(normalized));
    }
    return std::move(tokens_);
  }

 private:
  bool IsPlain(Span bytes) const {
    if (is_plain_.empty()) return false;
    return std::count(is_plain_.begin() + bytes.begin, is_plain_.begin() + bytes.end, true) > 0;
  }

  absl::Status AddNormalized(const AlignedText& text) {
    const auto is_plain = [&](Span bytes) { return IsPlain(text.Origin(bytes)); };
    for (const auto& [bytes, id] :
         stages_.added_tokens.Split(AddedTokens::In::kNormalized, text.text(), is_plain)) {
      if (id) {
        Add(*id, text.Origin(bytes), bytes.In(text.text()));
        ++word_;
        continue;
      }
      RAGTIME_ASSIGN_OR_RETURN(const Words words, stages_.CutIntoWords(text, bytes));
      for (const Span word : words.spans) {
        RAGTIME_RETURN_IF_ERROR(AddSubwords(words.text, word));
        ++word_;
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddSubwords(const AlignedText& text, Span word) {
    std::vector<Subword> subwords = std::move(spare_subwords_);
    subwords.clear();
    RAGTIME_RETURN_IF_ERROR(stages_.model->Cut(word.In(text.text()), subwords));
    for (const auto& [id, within_word] : subwords) {
      const Span bytes = {word.begin + within_word.begin, word.begin + within_word.end};
      // A vocabulary may have the special tokens too, as most of SentencePiece's do.
      const std::string_view token = bytes.In(text.text());
      const bool spells_special = stages_.added_tokens.IsSpecial(id) &&
                                  IsPlain(text.Origin(bytes)) &&
                                  token == *stages_.added_tokens.TokenOf(id);
      const int32_t second =
          spells_special ? CharacterAt(text.text(), bytes.begin).bytes.end : bytes.end;
      if (second < bytes.end) {
        RAGTIME_RETURN_IF_ERROR(AddSubwords(text, {bytes.begin, second}));
        RAGTIME_RETURN_IF_ERROR(AddSubwords(text, {second, bytes.end}));
      } else {
        Add(id, text.Origin(bytes), token);
      }
    }
    spare_subwords_ = std::move(subwords);
    return absl::OkStatus();
  }

  void Add(TokenId id, Span origin, std::string_view token) {
    const Span bytes = stages_.post_processor.Trim(text_, origin, token, tokens_.empty());
    tokens_.push_back({.id = id, .word = word_, .bytes = bytes});
  }

  const Stages& stages_;
  const std::string_view text_;
  const std::vector<bool>& is_plain_;
  Tokens tokens_;
  int32_t word_ = 0;
  std::vector<Subword> spare_subwords_;  // Its memory serves one word after another.
};

Tokenizer::Tokenizer(std::unique_ptr<const Stages> stages) : stages_(std::move(stages)) {}
Tokenizer::~Tokenizer() = default;

absl::StatusOr<std::unique_ptr<const Tokenizer>> Tokenizer::Parse(std::string_view json,
                                                                  bool lowercase) {
  RAGTIME_ASSIGN_OR_RETURN(const JsonDocument document, JsonDocument::Parse(json));
  const JsonValue spec = document.root();
  auto stages = std::make_unique<Stages>();
  stages->normalizers = ReadNormalizers(spec["normalizer"], lowercase);
  stages->pre_tokenizers = ReadPreTokenizers(spec["pre_tokenizer"]);
  stages->model = SubwordModel::Read(spec["model"]);
  stages->post_processor = PostProcessor(spec["post_processor"]);
  stages->decoders = ReadDecoders(spec["decoder"]);
  RAGTIME_RETURN_IF_ERROR(document.status());

  absl::Status status;
  const auto normalize = [&](const std::string& token) {
    const absl::StatusOr<AlignedText> normalized = stages->Normalize(token, Whole(token));
    status.Update(Within(fmt::format("token {}", Quoted(token)), normalized.status()));
    return normalized.ok() ? std::string(normalized->text()) : token;
  };
  stages->added_tokens = AddedTokens(spec["added_tokens"], stages->model->vocabulary(), normalize);
  RAGTIME_RETURN_IF_ERROR(document.status());
  RAGTIME_RETURN_IF_ERROR(status);
  return std::unique_ptr<const Tokenizer>(new Tokenizer(std::move(stages)));
}

int64_t Tokenizer::EstimateBytes() const {
  constexpr int64_t kPerToken = 128;  // For its entry in the vocabulary, and its score or merges.
  return (1 << 20) + kPerToken * stages_->model->vocabulary().size();
}

absl::StatusOr<Tokens> Tokenizer::Encode(std::string_view text,
                                         const std::vector<bool>& is_plain) const {
  if (std::ssize(text) > kMaxTextBytes) {
    return Invalid("it has {} bytes, but a text may have at most {}", text.size(), kMaxTextBytes);
  }
  if (!IsUtf8(text)) return Invalid("it is not UTF-8");
  return Stages::Encoder(*stages_, text, is_plain).Run();
}

Tokens Tokenizer::Join(const Tokens& first, const Tokens* second, bool inserts_tokens) const {
  return stages_->post_processor.Join(first, second, inserts_tokens);
}

int64_t Tokenizer::CountInserted(bool is_pair) const {
  return stages_->post_processor.CountInserted(is_pair);
}

const std::string* Tokenizer::TokenOf(int64_t id) const {
  if (id < 0 || id > kMaxTokenId) return nullptr;
  const std::string* added = stages_->added_tokens.TokenOf(static_cast<TokenId>(id));
  return added != nullptr ? added : stages_->model->vocabulary().TokenOf(static_cast<TokenId>(id));
}

bool Tokenizer::IsSpecial(int32_t id) const { return stages_->added_tokens.IsSpecial(id); }

absl::StatusOr<std::string> Tokenizer::Decode(absl::Span<const int32_t> ids,
                                              bool skips_special) const {
  std::vector<std::string> tokens;
  for (const int32_t id : ids) {
    const std::string* token = TokenOf(id);
    if (token == nullptr) return Invalid("no token has the id {}", id);
    if (!skips_special || !IsSpecial(id)) tokens.push_back(*token);
  }
  for (const Decoder& decode : stages_->decoders) RAGTIME_RETURN_IF_ERROR(decode(tokens));
  return absl::StrJoin(tokens, "");
}

std::string Tokenizer::BytesOf(int32_t id) const {
  const absl::StatusOr<std::string> once = Decode({id}, false), twice = Decode({id, id}, false);
  if (!once.ok() || !twice.ok()) return "";
  if (twice->find("\uFFFD") != std::string::npos) return RawBytes(*TokenOf(id));
  return twice->starts_with(*once) ? twice->substr(once->size()) : *once;
}

}  // namespace ragtime::text
