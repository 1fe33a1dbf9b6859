#include "engine/text/tokenizer/post_processor.h"

#include <algorithm>

#include "engine/text/tokenizer/stages.h"
#include "engine/text/tokenizer/vocabulary.h"

namespace ragtime::text {
namespace {

int32_t ReadId(JsonValue spec) { return static_cast<int32_t>(spec.Int(0, kMaxTokenId)); }

bool IsSpace(char32_t code) { return code == CharacterForByte(' ') || IsWhitespace(code); }

}  // namespace

PostProcessor::PostProcessor(JsonValue spec) {
  int templates = 0;
  ForEachStage(spec, "processors", [&](const std::string& type, JsonValue stage) {
    if (type == "ByteLevel") {
      ReadTrimming(stage);
      return true;
    }
    if (type == "TemplateProcessing") {
      single_ = ReadTemplate(stage["single"], stage["special_tokens"], /*is_pair=*/false);
      pair_ = ReadTemplate(stage["pair"], stage["special_tokens"], /*is_pair=*/true);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      ReadBert(stage, /*is_roberta=*/type == "RobertaProcessing");
    } else {
      return false;
    }
    if (++templates > 1)
      stage.Fail("inserts tokens a second time", absl::StatusCode::kUnimplemented);
    return true;
  });
}

PostProcessor::Template PostProcessor::ReadTemplate(JsonValue spec, JsonValue special_tokens,
                                                    bool is_pair) {
  Template slots;
  bool has_first = false, has_second = false;
  for (const JsonValue piece : spec) {
    const bool is_text = !piece["Sequence"].is_null();
    const JsonValue fields = piece[is_text ? "Sequence" : "SpecialToken"];
    const std::string& name = fields["id"].String();
    const auto type = static_cast<int16_t>(fields["type_id"].Int(0, INT16_MAX));
    if (!is_text) {
      const JsonValue ids = special_tokens[name]["ids"];
      if (!ids.is_array()) ids.Expected("a special token");
      for (const JsonValue id : ids) slots.push_back({Slot::Kind::kToken, type, ReadId(id)});
      continue;
    }
    const bool is_second = name != "A";
    if (std::exchange(is_second ? has_second : has_first, true) || (is_second && !is_pair)) {
      piece.Fail("is one text too many", absl::StatusCode::kUnimplemented);
    }
    slots.push_back({is_second ? Slot::Kind::kSecond : Slot::Kind::kFirst, type});
  }
  return slots;
}

void PostProcessor::ReadBert(JsonValue spec, bool is_roberta) {
  const Slot start = {Slot::Kind::kToken, 0, ReadId(spec["cls"].At(1))};
  const Slot separator = {Slot::Kind::kToken, 0, ReadId(spec["sep"].At(1))};
  single_ = pair_ = {start, {Slot::Kind::kFirst, 0}, separator};
  if (is_roberta) {
    pair_.insert(pair_.end(), {separator, {Slot::Kind::kSecond, 0}, separator});
    ReadTrimming(spec);
  } else {
    pair_.insert(pair_.end(), {{Slot::Kind::kSecond, 1}, {Slot::Kind::kToken, 1, separator.id}});
  }
}

void PostProcessor::ReadTrimming(JsonValue spec) {
  trims_ |= spec["trim_offsets"].BoolOr(true);
  has_prefix_space_ = spec["add_prefix_space"].BoolOr(true);
}

int64_t PostProcessor::CountInserted(bool is_pair) const {
  return std::ranges::count(is_pair ? pair_ : single_, Slot::Kind::kToken, &Slot::kind);
}

Tokens PostProcessor::Join(const Tokens& first, const Tokens* second, bool inserts_tokens) const {
  const bool is_pair = second != nullptr;
  Tokens joined;
  joined.reserve(first.size() + (is_pair ? second->size() : 0) + CountInserted(is_pair));
  for (const Slot& slot : is_pair ? pair_ : single_) {
    if (slot.kind == Slot::Kind::kToken) {
      if (inserts_tokens) joined.push_back({.id = slot.id, .type = slot.type});
      continue;
    }
    const bool is_second = is_pair && slot.kind == Slot::Kind::kSecond;
    for (Token token : is_second ? *second : first) {
      token.type = slot.type;
      token.in_pair = is_second;
      joined.push_back(token);
    }
  }
  return joined;
}

Span PostProcessor::Trim(std::string_view text, Span bytes, std::string_view token,
                         bool is_first) const {
  if (!trims_) return bytes;
  int32_t leading = 0, trailing = 0;
  bool has_only_spaces = true;
  ForEachCharacter(token, Whole(token), [&](Character each) {
    has_only_spaces &= IsSpace(each.code);
    if (has_only_spaces) ++leading;
    trailing = IsSpace(each.code) ? trailing + 1 : 0;
  });
  // The space that the pre-tokenizer added is not in the text.
  if ((is_first || bytes.begin == 0) && has_prefix_space_ && leading == 1) leading = 0;
  for (; leading > 0 && bytes.size() > 0; --leading) {
    bytes.begin = CharacterAt(text, bytes.begin).bytes.end;
  }
  for (; trailing > 0 && bytes.size() > 0; --trailing) {
    bytes.end = CharacterBefore(text, bytes.end).bytes.begin;
  }
  return bytes;
}

}  // namespace ragtime::text
