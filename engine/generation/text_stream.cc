#include "engine/generation/text_stream.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {
namespace {

// If the text still ends in half a character after this many tokens, it is not UTF-8.
constexpr size_t kMostUndecoded = 32;

}  // namespace

TextStream::TextStream(const text::Tokenizer& tokenizer, const std::vector<std::string>& stops,
                       absl::Span<const int32_t> before)
    : tokenizer_(tokenizer), stops_(stops) {
  if (!before.empty() && HasText(before.back())) decoded_ = {before.back()};
}

bool TextStream::HasText(int32_t id) const {
  return tokenizer_.TokenOf(id) != nullptr && !tokenizer_.IsSpecial(id);
}

absl::StatusOr<std::string> TextStream::Add(int32_t id) {
  if (!HasText(id)) return "";
  undecoded_.push_back(id);
  return Advance(/*is_last=*/false);
}

absl::StatusOr<std::string> TextStream::Finish() { return Advance(/*is_last=*/true); }

absl::StatusOr<std::string> TextStream::Advance(bool is_last) {
  if (has_stopped_) return "";
  if (undecoded_.empty()) return Release(is_last);
  std::vector<int32_t> both = decoded_;
  both.insert(both.end(), undecoded_.begin(), undecoded_.end());
  RAGTIME_ASSIGN_OR_RETURN(const std::string known, tokenizer_.Decode(decoded_, false));
  RAGTIME_ASSIGN_OR_RETURN(std::string text, tokenizer_.Decode(both, false));
  if (text.starts_with(known) && !known.ends_with("\uFFFD")) {
    text.erase(0, known.size());
  } else {
    // Bytes that are no character spoil their neighbours, so the new tokens are decoded alone.
    RAGTIME_ASSIGN_OR_RETURN(const std::string alone, tokenizer_.Decode(undecoded_, false));
    const bool has_space = text.starts_with(known) && text.substr(known.size()) == " " + alone;
    text = has_space ? " " + alone : alone;
  }
  if (!is_last && text.ends_with("\uFFFD") && undecoded_.size() < kMostUndecoded) return "";
  held_ += text;
  decoded_ = std::exchange(undecoded_, {});
  return Release(is_last);
}

std::string TextStream::Release(bool is_last) {
  size_t stop_at = std::string::npos;
  for (const std::string& stop : stops_) stop_at = std::min(stop_at, held_.find(stop));
  has_stopped_ = stop_at != std::string::npos;
  if (has_stopped_ || is_last) return std::exchange(held_, {}).substr(0, stop_at);

  const auto may_start_stop = [&](size_t place) {
    const std::string_view held = held_;
    return std::ranges::any_of(
        stops_, [&](std::string_view stop) { return stop.starts_with(held.substr(place)); });
  };
  size_t certain = 0;
  while (certain < held_.size() && !may_start_stop(certain)) ++certain;
  std::string text = held_.substr(0, certain);
  held_.erase(0, certain);
  return text;
}

}  // namespace ragtime
