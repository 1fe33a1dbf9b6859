// Attention over keys and values that lie in pages. A query has the same bits whichever others
// share its call, so a token has them whether it comes in a prompt or alone.

#ifndef RAGTIME_KERNELS_PANELS_PAGED_ATTENTION_H_
#define RAGTIME_KERNELS_PANELS_PAGED_ATTENTION_H_

#include <cstdint>

#include "kernels/panels/tiles.h"
#include "kernels/tiling.h"

namespace ragtime::kernels {

inline constexpr int kPageTokens = kPanelColumns;

// One head's part of each page. Its keys are a panel with a column for each token. Its values
// follow as panels with a row for each token.
struct PagedHead {
  int64_t padded_value_size() const { return RoundUp(value_size, kPanelColumns); }
  int64_t line_floats() const { return is_bf16 ? kPanelColumns / 2 : kPanelColumns; }
  int64_t floats() const { return line_floats() * (key_size + padded_value_size()); }

  // The page must be one that no other call is reading.
  void Store(int64_t position, const float* key, const float* value) const;

  int64_t key_size;
  int64_t value_size;
  float* const* pages = nullptr;
  int64_t offset = 0;    // Within each page, in floats.
  bool is_bf16 = false;  // Whether it rounds what it stores.
};

// Computes softmax(query * keys + bias) * values for a few queries of one head.
struct PagedAttention {
  static constexpr int kMostQueries = 24;

  struct Query {
    int64_t keys;  // It sees this many of the first keys: at least one, and no fewer than the query
                   // before it.
    const float* bias;  // It has a value for each of those keys, or is null.
    float* output;
  };

  // The scratch space must be aligned to a cache line.
  static int64_t ScratchFloats(const PagedHead& head, int64_t queries, int64_t keys);
  void Run(float* scratch) const;

  Isa isa;
  PagedHead head;
  const float* features;  // count x key_size
  const Query* queries;
  int64_t count;
  // The call ends by prefetching some of the first pages of this head.
  PagedHead next = {};
  int64_t next_pages = 0;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_PANELS_PAGED_ATTENTION_H_
