#ifndef RAGTIME_SERVER_GENERATION_MEMORY_H_
#define RAGTIME_SERVER_GENERATION_MEMORY_H_

#include <functional>
#include <memory>

#include "server/generation/codec.h"
#include "server/generation/metrics.h"
#include "server/memory/budgets.h"

namespace ragtime {

// The memory of one choice: for its keys and values, and for its replies until they have left.
//
// Most answers end long before their limit, so it reserves only a few hundred tokens ahead. If it
// then cannot grow, the choice frees its cache, waits, and computes it again, with the same bits.
// Only one thread may use it at a time, but for Cancel.
class ChoiceMemory {
 public:
  ChoiceMemory(MemoryPool& pool, PrefixCache& prefix_cache, const Decoder& decoder,
               const ChoiceSpec& spec, const GenerationMetrics& metrics);

  // Returns the most tokens, with the prompt's, that the server could ever hold.
  int64_t MostTokens() const;

  // Makes room for this many tokens and more, if that needs no waiting. Returns whether there is.
  bool TryToHold(int64_t tokens);
  // Waits for that room, and for `spare` more bytes for a step's tensors. The cache must be empty.
  void Await(int64_t tokens, int64_t spare, std::function<void(const absl::Status&)> then);
  // Keeps only what the replies of this many tokens take.
  void ReleaseCache(int64_t tokens);
  void Cancel(const absl::Status& reason) { reservation_->Cancel(reason); }

  const std::shared_ptr<MemoryPool::Reservation>& reservation() const { return reservation_; }

 private:
  int64_t TokensToReserve(int64_t tokens) const;
  int64_t ReplyBytes(int64_t tokens) const;
  int64_t BytesFor(int64_t tokens) const { return CacheBytes(tokens) + ReplyBytes(tokens); }
  int64_t CacheBytes(int64_t tokens) const {
    return decoder_.BytesFor(tokens, spec_.prompt->source_length);
  }
  absl::Status Hold(int64_t tokens);

  MemoryPool& pool_;
  PrefixCache& prefix_cache_;
  const Decoder& decoder_;
  const ChoiceSpec& spec_;
  const GenerationMetrics& metrics_;
  const std::shared_ptr<MemoryPool::Reservation> reservation_;
  int64_t tokens_ = 0;  // It has room for this many.
  int64_t bytes_ = 0;
  int64_t cache_bytes_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GENERATION_MEMORY_H_
