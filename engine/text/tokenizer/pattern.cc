#include "engine/text/tokenizer/pattern.h"

#define ONIG_ESCAPE_UCHAR_COLLISION
#include <oniguruma.h>

#include <mutex>

#include "base/status.h"

namespace ragtime::text {
namespace {

const OnigUChar* PatternBytes(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.data());
}

std::string MessageFor(int code, OnigErrorInfo* details) {
  OnigUChar message[ONIG_MAX_ERROR_MESSAGE_LEN];
  const int size = onig_error_code_to_str(message, code, details);
  return RepairUtf8({reinterpret_cast<const char*>(message), static_cast<size_t>(size)});
}

}  // namespace

Pattern::Pattern(JsonValue spec) {
  const bool is_literal = spec["Regex"].is_null();
  const absl::Status status = Compile(spec[is_literal ? "String" : "Regex"].String(), is_literal);
  if (!status.ok()) spec.Fail(MessageOf(status));
}

Pattern::Pattern(std::string_view expression) {
  if (!Compile(expression, /*is_literal=*/false).ok()) std::abort();
}

absl::Status Pattern::Compile(std::string_view expression, bool is_literal) {
  static std::once_flag once;
  std::call_once(once, [] {
    OnigEncoding encoding = ONIG_ENCODING_UTF8;
    onig_initialize(&encoding, 1);
  });
  OnigRegex regex = nullptr;
  OnigErrorInfo details = {};
  const int result =
      onig_new(&regex, PatternBytes(expression), PatternBytes(expression) + expression.size(),
               ONIG_OPTION_NONE, ONIG_ENCODING_UTF8,
               is_literal ? ONIG_SYNTAX_ASIS : ONIG_SYNTAX_DEFAULT, &details);
  if (result != ONIG_NORMAL) {
    return Invalid("is not a regular expression: {}", MessageFor(result, &details));
  }
  regex_.reset(regex, onig_free);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Span>> Pattern::FindAll(std::string_view text, Span within) const {
  const auto free_region = [](OnigRegion* region) { onig_region_free(region, 1); };
  const std::unique_ptr<OnigRegion, decltype(free_region)> region(onig_region_new());
  const OnigUChar* const bytes = PatternBytes(text);
  std::vector<Span> matches;
  for (int32_t place = within.begin; within.size() > 0 && place <= within.end;) {
    const int result =
        onig_search(regex_.get(), bytes + within.begin, bytes + within.end, bytes + place,
                    bytes + within.end, region.get(), ONIG_OPTION_NONE);
    if (result == ONIG_MISMATCH) break;
    if (result < 0) {
      return Invalid("the tokenizer's pattern gave up: {}", MessageFor(result, nullptr));
    }
    const Span match = {within.begin + region->beg[0], within.begin + region->end[0]};
    // An empty match does not count where the last match ended.
    if (matches.empty() || match.end > matches.back().end) {
      matches.push_back(match);
      place = match.end;
    } else {
      place = place < within.end ? CharacterAt(text, place).bytes.end : place + 1;
    }
  }
  return matches;
}

}  // namespace ragtime::text
