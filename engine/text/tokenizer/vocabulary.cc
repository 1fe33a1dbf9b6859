#include "engine/text/tokenizer/vocabulary.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

namespace ragtime::text {

Vocabulary::Vocabulary(std::vector<Entry> entries) : entries_(std::move(entries)) {
  std::ranges::reverse(entries_);
  std::ranges::stable_sort(entries_, {}, &Entry::token);
  place_of_id_.reserve(entries_.size());
  for (int32_t place = 0; place < size(); ++place) place_of_id_.emplace(entries_[place].id, place);
}

std::optional<TokenId> Vocabulary::Find(std::string_view token) const {
  const auto found = std::ranges::lower_bound(entries_, token, {}, &Entry::token);
  if (found == entries_.end() || found->token != token) return std::nullopt;
  return found->id;
}

const std::string* Vocabulary::TokenOf(TokenId id) const {
  const auto found = place_of_id_.find(id);
  return found != place_of_id_.end() ? &entries_[found->second].token : nullptr;
}

void Vocabulary::ForEachPrefix(std::string_view stem, std::string_view text,
                               absl::FunctionRef<void(TokenId, int32_t)> visit) const {
  auto first = entries_.begin(), last = entries_.end();
  for (size_t depth = 0; depth < stem.size() + text.size(); ++depth) {
    const int wanted =
        static_cast<uint8_t>(depth < stem.size() ? stem[depth] : text[depth - stem.size()]);
    const auto byte_of = [&](const Entry& entry) {
      return depth < entry.token.size() ? static_cast<uint8_t>(entry.token[depth]) : -1;
    };
    first = std::partition_point(first, last, [&](const Entry& e) { return byte_of(e) < wanted; });
    last = std::partition_point(first, last, [&](const Entry& e) { return byte_of(e) == wanted; });
    if (first == last) return;
    if (depth >= stem.size() && first->token.size() == depth + 1) {
      visit(first->id, static_cast<int32_t>(depth + 1 - stem.size()));
    }
  }
}

std::vector<TokenId> SpellInBytes(const Vocabulary& vocabulary, std::string_view bytes) {
  std::vector<TokenId> ids;
  for (const char byte : bytes) {
    const auto id = vocabulary.Find(fmt::format("<0x{:02X}>", static_cast<uint8_t>(byte)));
    if (!id) return {};
    ids.push_back(*id);
  }
  return ids;
}

}  // namespace ragtime::text
