#include "engine/generation/prefix_cache.h"

#include <fmt/format.h>

#include "kernels/panels/paged_attention.h"

namespace ragtime {

using kernels::kPageTokens;

class PrefixCache::Claim {
 public:
  Claim(PrefixCache& cache, Key key) : cache_(cache), key_(std::move(key)) {}
  Claim(const Claim&) = delete;

  ~Claim() {
    absl::ReleasableMutexLock lock(&cache_.mutex_);
    const auto claim = cache_.claims_.extract(key_);
    lock.Release();
    for (const std::function<void()>& retry : claim.mapped().retries) retry();
  }

 private:
  PrefixCache& cache_;
  const Key key_;
};

PrefixCache::Found PrefixCache::Find(const Scope& scope, absl::Span<const int32_t> tokens,
                                     uint64_t priority, std::function<void()> retry) {
  const absl::MutexLock lock(&mutex_);
  const std::vector<Entries::iterator> path = Follow(scope, tokens);
  Touch(path);
  Found found;
  for (const Entries::iterator& entry : path) found.pages.push_back(entry->page);
  if (tokens.size() / kPageTokens == path.size()) return found;

  const auto [claim, is_new] =
      claims_.try_emplace(KeyAfter(path, scope, tokens), Waiters{priority});
  if (is_new) {
    found.claim = std::make_shared<Claim>(*this, claim->first);
  } else if (claim->second.priority <= priority) {
    claim->second.retries.push_back(std::move(retry));
    found.must_wait = true;
  }
  return found;
}

void PrefixCache::Add(const Scope& scope, absl::Span<const int32_t> tokens,
                      absl::Span<const Page> pages) {
  const absl::MutexLock lock(&mutex_);
  std::vector<Entries::iterator> path = Follow(scope, tokens.first(pages.size() * kPageTokens));
  Touch(path);
  while (path.size() < pages.size()) {
    Charge charge(budget_);
    // The pages that lead to this one are the last in the list, and must stay.
    while (!charge.Resize(4 * scope.decoder->page_floats).ok()) {
      if (entries_.size() == path.size()) return;
      Drop(entries_.begin());
    }
    const auto entry = entries_.insert(path.empty() ? entries_.end() : path.back(),
                                       {KeyAfter(path, scope, tokens), ++last_number_,
                                        pages[path.size()], std::move(charge), scope.decoder});
    by_key_[entry->key] = entry;
    path.push_back(entry);
  }
}

bool PrefixCache::Shed(int64_t bytes) {
  const absl::MutexLock lock(&mutex_);
  const int64_t before = budget_->used();
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const bool goes = entry->decoder.expired() || before - budget_->used() < bytes;
    entry = goes ? Drop(entry) : std::next(entry);
  }
  return budget_->used() < before;
}

std::vector<PrefixCache::Entries::iterator> PrefixCache::Follow(const Scope& scope,
                                                                absl::Span<const int32_t> tokens) {
  std::vector<Entries::iterator> path;
  while (path.size() < tokens.size() / kPageTokens) {
    const auto found = by_key_.find(KeyAfter(path, scope, tokens));
    if (found == by_key_.end()) break;
    path.push_back(found->second);
  }
  return path;
}

// No other decoder can get this one's address while an entry has a weak pointer to it, since
// make_shared has put it in one block with its counts.
PrefixCache::Key PrefixCache::KeyAfter(const std::vector<Entries::iterator>& path,
                                       const Scope& scope, absl::Span<const int32_t> tokens) {
  Key key(reinterpret_cast<const char*>(&tokens[path.size() * kPageTokens]),
          kPageTokens * sizeof(int32_t));
  if (path.empty())
    return key + fmt::format("scope {} {}", fmt::ptr(scope.decoder.get()), scope.salt);
  return key + std::to_string(path.back()->number);
}

void PrefixCache::Touch(const std::vector<Entries::iterator>& path) {
  for (auto entry = path.rbegin(); entry != path.rend(); ++entry)
    entries_.splice(entries_.end(), entries_, *entry);
}

PrefixCache::Entries::iterator PrefixCache::Drop(Entries::iterator entry) {
  by_key_.erase(entry->key);
  return entries_.erase(entry);
}

}  // namespace ragtime
