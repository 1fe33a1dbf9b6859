#include "kernels/panels/paged_attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/f32/normalize.h"
#include "kernels/panels/weights.h"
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

int64_t PagesOf(const PagedAttention& attention) {
  return CeilDiv(attention.queries[attention.count - 1].keys, kPageTokens);
}

// A call reads the keys of each page, and then the values of each page, and the next call goes on
// with its keys. This returns what to prefetch during one of those reads. A tile is through with a
// page in less time than memory takes to answer, so it is several reads ahead.
const float* Ahead(const PagedAttention& attention, int64_t read) {
  constexpr int64_t kLead = 3;
  const int64_t pages = PagesOf(attention), later = read + kLead;
  if (later < pages) return KeysIn(attention.head, later);
  if (later < 2 * pages) return ValuesIn(attention.head, later - pages);
  if (later - 2 * pages < attention.next_pages) return KeysIn(attention.next, later - 2 * pages);
  return KeysIn(attention.head, 0);
}

FloatFormat FormatOf(const PagedHead& head) {
  return head.is_bf16 ? FloatFormat::kBf16 : FloatFormat::kFp32;
}

// Rounds to the nearest, and to even in a tie. NaN stays NaN.
uint16_t ToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (std::isnan(value) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Rounding many values before they are scattered lets the compiler use vectors for it.
template <typename Place>
void StoreAsBf16(const float* values, int64_t count, std::byte* to, Place place_of) {
  uint16_t halves[kPanelColumns];
  for (int64_t first = 0; first < count; first += kPanelColumns) {
    const int64_t some = std::min<int64_t>(kPanelColumns, count - first);
#pragma omp simd
    for (int64_t i = 0; i < some; ++i) halves[i] = ToBf16(values[first + i]);
    for (int64_t i = 0; i < some; ++i) std::memcpy(to + place_of(first + i), &halves[i], 2);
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
    const float* next = Ahead(attention, PagesOf(attention) + page);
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
  float* const values = keys + (key_size + token) * line_floats();
  const auto panel_of = [&](int64_t i) { return i / kPanelColumns * kPageTokens * line_floats(); };
  if (!is_bf16) {
    for (int64_t i = 0; i < key_size; ++i) keys[i * kPanelColumns + token] = key[i];
    for (int64_t i = 0; i < value_size; i += kPanelColumns)
      std::copy_n(value + i, std::min<int64_t>(kPanelColumns, value_size - i),
                  values + panel_of(i));
    return;
  }
  StoreAsBf16(key, key_size,
              reinterpret_cast<std::byte*>(keys) + PlaceInLine(FloatFormat::kBf16, token),
              [](int64_t i) { return 2 * i * kPanelColumns; });
  StoreAsBf16(value, value_size, reinterpret_cast<std::byte*>(values),
              [&](int64_t i) { return 4 * panel_of(i) + PlaceInLine(FloatFormat::kBf16, i); });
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
    FloatTileFor(isa).multiply(FormatOf(head), {.rows = Bytes(features),
                                                .row_bytes = 4 * head.key_size,
                                                .row_count = count,
                                                .panel = Bytes(KeysIn(head, page)),
                                                .depth = head.key_size,
                                                .start = kZeros,
                                                .start_stride = 0,
                                                .output = scores + page * kPageTokens,
                                                .output_stride = stride,
                                                .ahead = Bytes(Ahead(*this, page))});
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
