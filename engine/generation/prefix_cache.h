#ifndef RAGTIME_ENGINE_GENERATION_PREFIX_CACHE_H_
#define RAGTIME_ENGINE_GENERATION_PREFIX_CACHE_H_

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "engine/decoder/context.h"

namespace ragtime {

// Full pages of keys and values, by all the tokens up to their ends, for the sequences of all
// models to start from. The page that was used longest ago goes first. The class is thread-safe.
//
// Prompts that start alike often arrive together. So a sequence claims the page that it is about to
// compute, and the others wait for it.
class PrefixCache {
 public:
  // Only the sequences of one scope share pages.
  struct Scope {
    std::shared_ptr<const Decoder> decoder;
    std::string salt;
  };

  // It ends when it is destroyed, and then calls those who wait for it.
  class Claim;

  struct Found {
    std::vector<Page> pages;
    std::shared_ptr<Claim> claim;
    bool must_wait = false;
  };

  // The pages that the cache keeps are charged to `budget`.
  explicit PrefixCache(std::shared_ptr<MemoryBudget> budget) : budget_(std::move(budget)) {}

  // Returns the pages that `tokens` start with. If they fill one more, the caller gets the claim to
  // that, unless another has it. If that one is no less urgent, the caller must wait, and `retry`
  // is called later, on any thread.
  Found Find(const Scope& scope, absl::Span<const int32_t> tokens, uint64_t priority,
             std::function<void()> retry);

  // `pages` are those of the first `tokens`.
  void Add(const Scope& scope, absl::Span<const int32_t> tokens, absl::Span<const Page> pages);

  // Drops the pages of models that have been unloaded, and others until it has dropped `bytes`.
  // Returns whether it dropped any.
  bool Shed(int64_t bytes);

  int64_t bytes() const { return budget_->used(); }

 private:
  // A page is known by the number of the page before it, and by its tokens. A first page has its
  // scope in place of that number.
  using Key = std::string;

  struct Entry {
    Key key;
    uint64_t number;
    Page page;
    Charge charge;
    std::weak_ptr<const Decoder> decoder;
  };
  using Entries = std::list<Entry>;

  struct Waiters {
    uint64_t priority;
    std::vector<std::function<void()>> retries;
  };

  // Returns the entries for the first pages of `tokens`, as far as there are any.
  std::vector<Entries::iterator> Follow(const Scope& scope, absl::Span<const int32_t> tokens)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  static Key KeyAfter(const std::vector<Entries::iterator>& path, const Scope& scope,
                      absl::Span<const int32_t> tokens);
  void Touch(const std::vector<Entries::iterator>& path) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Entries::iterator Drop(Entries::iterator entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<MemoryBudget> budget_;
  absl::Mutex mutex_;
  // The first goes next. A page always comes before the pages that lead to it.
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string_view, Entries::iterator> by_key_ ABSL_GUARDED_BY(mutex_);
  std::map<Key, Waiters> claims_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_number_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GENERATION_PREFIX_CACHE_H_
