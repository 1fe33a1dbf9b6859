#include "engine/text/tokenizer/subword_model.h"

#include "base/status.h"

namespace ragtime::text {
namespace {

// Older files have no type, which their other fields then give away.
std::string TypeOf(JsonValue spec) {
  if (!spec["type"].is_null()) return spec["type"].String();
  if (!spec["merges"].is_null()) return "BPE";
  if (spec["vocab"].is_array()) return "Unigram";
  return spec["continuing_subword_prefix"].is_null() ? "WordLevel" : "WordPiece";
}

}  // namespace

std::unique_ptr<const SubwordModel> SubwordModel::Read(JsonValue spec) {
  if (!spec.is_object()) spec.Expected("an object");
  const std::string type = TypeOf(spec);
  if (type == "WordPiece") return ReadWordPiece(spec);
  if (type == "BPE") return ReadBpe(spec);
  if (type == "Unigram") return ReadUnigram(spec);
  spec.Fail(fmt::format("has the type {}, which is not supported", Quoted(type)),
            absl::StatusCode::kUnimplemented);
  return nullptr;
}

SubwordModel::SubwordModel(JsonValue spec) {
  std::vector<Vocabulary::Entry> entries;
  if (spec.is_array()) {
    entries.reserve(spec.size());
    for (const JsonValue pair : spec) {
      entries.push_back({pair.At(0).String(), static_cast<TokenId>(entries.size())});
    }
  } else {
    spec.ForEachMember([&](const std::string& token, JsonValue id) {
      entries.push_back({token, static_cast<TokenId>(id.Int(0, kMaxTokenId))});
    });
  }
  vocabulary_ = Vocabulary(std::move(entries));
}

TokenId SubwordModel::Lookup(JsonValue spec, std::string_view token) const {
  const std::optional<TokenId> id = vocabulary_.Find(token);
  if (!id) spec.Fail(fmt::format("needs the token {}, which the vocabulary lacks", Quoted(token)));
  return id.value_or(0);
}

}  // namespace ragtime::text
