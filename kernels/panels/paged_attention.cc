#include "kernels/panels/paged_attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/f32/normalize.h"
#include "kernels/subnormals.h"

namespace ragtime::kernels {
namespace {

constexpr float kZeros[kPanelColumns] = {};

// A softmax is slow on the keys after the last multiple of this, so hidden keys fill up its row.
constexpr int64_t kSoftmaxStep = 64;
static_assert(kSoftmaxStep % kPageTokens == 0);

// An odd number of cache lines keeps the rows from competing for the same places in the cache.
int64_t ScoreStride(int64_t keys) { return RoundUp(keys, kSoftmaxStep) + kCacheLineFloats; }

const std::byte* Bytes(const float* floats) { return reinterpret_cast<const std::byte*>(floats); }

const float* KeysIn(const PagedHead& head, int64_t page) { return head.pages[page] + head.offset; }

const float* ValuesIn(const PagedHead& head, int64_t page) {
  return KeysIn(head, page) + head.key_size * head.line_floats();
}

FloatFormat FormatOf(const PagedHead& head) {
  return head.is_bf16 ? FloatFormat::kBf16 : FloatFormat::kFp32;
}

// Rounds to the nearest, and to even in a tie. NaN stays NaN.
uint16_t ToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (std::isnan(value) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Writes one column of a line.
template <bool kIsBf16>
void Put(float value, int64_t column, float* line) {
  if constexpr (kIsBf16) {
    constexpr int64_t kWords = kPanelColumns / 2;
    const uint16_t half = ToBf16(value);
    std::memcpy(reinterpret_cast<std::byte*>(line + column % kWords) + column / kWords * 2, &half,
                2);
  } else {
    line[column] = value;
  }
}

template <bool kIsBf16>
void StoreToken(const PagedHead& head, int64_t token, const float* key, const float* value,
                float* line) {
  const int64_t line_floats = head.line_floats();
  for (int64_t i = 0; i < head.key_size; ++i, line += line_floats)
    Put<kIsBf16>(key[i], token, line);
  line += token * line_floats;
  for (int64_t first = 0; first < head.value_size; first += kPanelColumns) {
    const int64_t count = std::min<int64_t>(kPanelColumns, head.value_size - first);
    for (int64_t i = 0; i < count; ++i) Put<kIsBf16>(value[first + i], i, line);
    line += kPageTokens * line_floats;
  }
}

// Adds the weighted values of the keys [begin, end) to the sums of `count` queries.
void AddValues(const PagedAttention& attention, const float* weights, int64_t stride, int64_t count,
               int64_t begin, int64_t end, float* sums) {
  const PagedHead& head = attention.head;
  const FloatTile& tile = FloatTileFor(attention.isa);
  const int64_t width = head.padded_value_size();
  for (int64_t key = begin; key < end;) {
    const int64_t page = key / kPageTokens, last = std::min(end, (page + 1) * kPageTokens);
    const float* values = ValuesIn(head, page) + key % kPageTokens * head.line_floats();
    const bool leads_on =
        attention.next_keys != nullptr && end == attention.queries[attention.count - 1].keys;
    const float* next = last < end ? ValuesIn(head, page + 1)
                        : leads_on ? attention.next_keys
                                   : values;
    for (int64_t column = 0; column < width; column += kPanelColumns) {
      tile.multiply(FormatOf(head), {.rows = Bytes(weights + key),
                                     .row_bytes = 4 * stride,
                                     .row_count = count,
                                     .panel = Bytes(values),
                                     .depth = last - key,
                                     .start = sums + column,
                                     .start_stride = width,
                                     .output = sums + column,
                                     .output_stride = width,
                                     .ahead = Bytes(next)});
      values += kPageTokens * head.line_floats();
      next += kPageTokens * head.line_floats();
    }
    key = last;
  }
}

}  // namespace

void PagedHead::Store(int64_t position, const float* key, const float* value) const {
  float* const keys = pages[position / kPageTokens] + offset;
  const int64_t token = position % kPageTokens;
  // Tiles read whole lines, and their unused results must not come from memory that is not set.
  if (token == 0) std::fill_n(keys, floats(), 0.0F);
  (is_bf16 ? StoreToken<true> : StoreToken<false>)(*this, token, key, value, keys);
}

int64_t PagedAttention::ScratchFloats(const PagedHead& head, int64_t queries, int64_t keys) {
  return (queries + 1) * ScoreStride(keys) + queries * head.padded_value_size();
}

void PagedAttention::Run(float* scratch) const {
  const FlushSubnormals flush;
  const int64_t keys = queries[count - 1].keys;
  const int64_t stride = ScoreStride(keys), pages = CeilDiv(keys, kPageTokens);
  // A softmax cannot work in place, so each query's weights take the row before its scores.
  float* const weights = scratch;
  float* const scores = weights + stride;
  float* const sums = scores + count * stride;

  for (int64_t page = 0; page < pages; ++page) {
    const float* next = page + 1 < pages ? KeysIn(head, page + 1) : ValuesIn(head, 0);
    FloatTileFor(isa).multiply(FormatOf(head), {.rows = Bytes(features),
                                                .row_bytes = 4 * head.key_size,
                                                .row_count = count,
                                                .panel = Bytes(KeysIn(head, page)),
                                                .depth = head.key_size,
                                                .start = kZeros,
                                                .start_stride = 0,
                                                .output = scores + page * kPageTokens,
                                                .output_stride = stride,
                                                .ahead = Bytes(next)});
  }

  for (int64_t i = 0; i < count; ++i) {
    float* const row = scores + i * stride;
    if (const float* bias = queries[i].bias) {
#pragma omp simd
      for (int64_t key = 0; key < queries[i].keys; ++key) row[key] += bias[key];
    }
    const int64_t length = RoundUp(queries[i].keys, kSoftmaxStep);
    std::fill(row + queries[i].keys, row + length, -std::numeric_limits<float>::infinity());
    Softmax(isa, row, row - stride, 1, length);
  }

  // A query must not meet the keys after its own even with a weight of zero, since they may be
  // infinite. So the keys that all see come first, and then those that fewer and fewer see.
  const int64_t width = head.padded_value_size();
  std::fill_n(sums, count * width, 0.0F);
  for (int64_t i = 0, done = 0; i < count; done = queries[i++].keys)
    AddValues(*this, weights + i * stride, stride, count - i, done, queries[i].keys,
              sums + i * width);
  for (int64_t i = 0; i < count; ++i)
    std::copy_n(sums + i * width, head.value_size, queries[i].output);
}

}  // namespace ragtime::kernels
