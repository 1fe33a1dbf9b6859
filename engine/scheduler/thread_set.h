#ifndef RAGTIME_ENGINE_SCHEDULER_THREAD_SET_H_
#define RAGTIME_ENGINE_SCHEDULER_THREAD_SET_H_

#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace ragtime {

// A set of threads' numbers, with a bit for each. It is thread-safe, and takes no lock.
class ThreadSet {
 public:
  explicit ThreadSet(int threads) : words_((threads + kBits - 1) / kBits) {}

  bool Has(int thread) const { return (words_[thread / kBits] & Bit(thread)) != 0; }
  void Add(int thread) { words_[thread / kBits] |= Bit(thread); }
  // Returns whether it was there. Of several callers that race, only one gets true.
  bool Remove(int thread) {
    return (words_[thread / kBits].fetch_and(~Bit(thread)) & Bit(thread)) != 0;
  }

  // Returns the lowest number, among those that `except` lacks if it is given.
  std::optional<int> First(const ThreadSet* except = nullptr) const {
    for (int i = 0; i < std::ssize(words_); ++i) {
      const uint64_t bits = words_[i] & ~(except != nullptr ? except->words_[i].load() : 0);
      if (bits != 0) return i * kBits + std::countr_zero(bits);
    }
    return std::nullopt;
  }

 private:
  static constexpr int kBits = 64;

  static uint64_t Bit(int thread) { return uint64_t{1} << thread % kBits; }

  std::vector<std::atomic<uint64_t>> words_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_THREAD_SET_H_
