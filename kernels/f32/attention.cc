#include "kernels/f32/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "kernels/copy.h"
#include "kernels/f32/transpose.h"
#include "kernels/subnormals.h"
#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

alignas(64) constexpr float kZeros[kMaxQueries] = {};

// The values and the weights of this many keys stay in L1 while they are multiplied.
constexpr int64_t kChunkKeys = 64;

// From this many blocks of queries on, a head's keys and values are first copied to dense rows.
// In place, they lie among those of the other heads, and fall into few of the caches' sets.
constexpr int64_t kLeastBlocksToCopy = 8;

// Where the parts of the scratch space start, in floats. All but the last two are panels, which
// have a lane for each query.
struct Layout {
  Layout(Isa isa, const AttentionHead& head)
      : copies(Attention::Blocks(isa, head) >= kLeastBlocksToCopy) {
    const auto take = [&](int64_t floats) {
      return std::exchange(size, size + RoundUp(floats, kCacheLineFloats));
    };
    const int64_t width = TilingFor(isa).queries;
    queries = take(head.queries.columns * width);
    mask = take(head.mask.data != nullptr ? head.keys.rows * width : 0);
    weights = take(head.keys.rows * width);
    factors = take(width);
    for (int64_t& start : sums) start = take(head.values.columns * width);
    keys = take(copies ? head.keys.rows * head.keys.columns : 0);
    values = take(copies ? head.values.rows * head.values.columns : 0);
  }

  const bool copies;
  int64_t size = 0;
  int64_t queries, mask, weights, factors, sums[2], keys, values;
};

// Gives each row of `from` a lane of `panel`. Lanes that are left over hold zeros.
void ToLanes(Matrix<const float> from, Matrix<float> panel) {
  if (from.rows < panel.columns) std::fill_n(panel.data, panel.rows * panel.row_stride, 0.0F);
  CopyTransposed(from, {panel.data, from.columns, from.rows, panel.row_stride});
}

// Returns a dense copy of `matrix` at `to`. `source` says where the copy that is there came from.
Matrix<const float> DenseCopy(Matrix<const float> matrix, float* to, const float*& source) {
  if (std::exchange(source, matrix.data) != matrix.data) {
    if (matrix.column_stride == 1) {
      CopyRows(matrix, to, matrix.columns);
    } else {
      CopyTransposed(matrix.Transposed(), {to, matrix.rows, matrix.columns});
    }
  }
  return {to, matrix.rows, matrix.columns};
}

template <typename T>
Matrix<T> Rows(Matrix<T> matrix, int64_t first, int64_t count) {
  return {&matrix(first, 0), count, matrix.columns, matrix.row_stride, matrix.column_stride};
}

template <typename T>
View<2> ViewOf(Matrix<T> matrix) {
  return {matrix.data, {{matrix.columns, matrix.column_stride}, {matrix.rows, matrix.row_stride}}};
}

// One NaN among a query's weights spreads to them all, through their sum.
bool HasNan(Matrix<float> panel, int64_t lane) {
  for (int64_t key = 0; key < panel.rows; ++key) {
    if (std::isnan(panel(key, lane))) return true;
  }
  return false;
}

bool MasksAllKeys(Matrix<const float> panel, int64_t lane) {
  for (int64_t key = 0; key < panel.rows; ++key) {
    if (panel(key, lane) != -std::numeric_limits<float>::infinity()) return false;
  }
  return true;
}

// Returns the sum of a column of values with weights of zero. That is zero, unless a value is not
// finite.
float SumWithZeroWeights(Matrix<const float> values, int64_t column) {
  float sum = 0;
  for (int64_t key = 0; key < values.rows; ++key) sum += 0.0F * values(key, column);
  return sum;
}

// Gives weights of zero to the queries that the options name. The output of each is NaN so far.
void ZeroWeights(const Attention::Options& options, Matrix<const float> mask, Matrix<float> weights,
                 Matrix<const float> values, Matrix<float> output) {
  std::optional<int64_t> first;  // Later queries copy this query's output.
  for (int64_t lane = 0; lane < output.rows; ++lane) {
    if (!std::isnan(output(lane, 0))) continue;
    const bool is_named = (options.zero_nan_weights && HasNan(weights, lane)) ||
                          (options.zero_masked_rows && MasksAllKeys(mask, lane));
    if (!is_named) continue;
    for (int64_t column = 0; column < output.columns; ++column)
      output(lane, column) = first ? output(*first, column) : SumWithZeroWeights(values, column);
    if (!first) first = lane;
  }
}

}  // namespace

// Work can stop only between blocks, so with very many keys a block is as narrow as it can be.
int64_t Attention::Blocks(Isa isa, const AttentionHead& head) {
  constexpr int64_t kVeryManyKeys = 64 << 10;
  const Tiling tiling = TilingFor(isa);
  return CeilDiv(head.queries.rows,
                 head.keys.rows > kVeryManyKeys ? tiling.query_step : tiling.queries);
}

int64_t Attention::ScratchSize(Isa isa, const AttentionHead& head) {
  return Layout(isa, head).size;
}

void Attention::Run(const AttentionHead& head, int64_t block) {
  const FlushSubnormals flush;
  const Table& table = TableFor(options_.isa);
  const Tiling tiling = TilingFor(options_.isa);
  const Layout layout(options_.isa, head);

  // The blocks share the steps evenly, since a narrow one cannot hide the latency of its sums.
  const int64_t steps = CeilDiv(head.queries.rows, tiling.query_step);
  const int64_t blocks = Blocks(options_.isa, head);
  const int64_t first = steps * block / blocks * tiling.query_step;
  const int64_t width = steps * (block + 1) / blocks * tiling.query_step - first;
  const int64_t count = std::min(width, head.queries.rows - first);
  const auto panel = [&](int64_t start, int64_t rows) {
    return Matrix<float>{scratch_ + start, rows, width, tiling.queries};
  };

  Matrix<const float> keys = head.keys, values = head.values;
  if (layout.copies) {
    keys = DenseCopy(keys, scratch_ + layout.keys, staged_keys_);
    values = DenseCopy(values, scratch_ + layout.values, staged_values_);
  }
  const Matrix<float> queries = panel(layout.queries, head.queries.columns);
  ToLanes(Rows(head.queries, first, count), queries);

  Matrix<const float> mask = {kZeros, keys.rows, width, 0};
  if (head.mask.data != nullptr) {
    // A mask that is the same for every query fills all lanes, so that it serves every block.
    const Matrix<const float> rows =
        Rows(head.mask, first, head.mask.row_stride == 0 ? tiling.queries : count);
    if (std::exchange(staged_mask_, rows.data) != rows.data)
      ToLanes(rows, panel(layout.mask, keys.rows));
    mask = {scratch_ + layout.mask, keys.rows, width, tiling.queries};
  }

  const Matrix<float> weights = panel(layout.weights, keys.rows);
  std::fill_n(scratch_ + layout.factors, width, options_.scale);
  View factors(scratch_ + layout.factors, {{width}});
  table.attention_product(ViewOf(keys), ViewOf(queries), factors, ViewOf(mask), ViewOf(weights));
  table.attention_softmax(ViewOf(weights), ViewOf(weights), factors);

  Matrix<const float> sums = {kZeros, values.columns, width, 0};
  for (int64_t key = 0; key < keys.rows; key += kChunkKeys) {
    const int64_t chunk = std::min(kChunkKeys, keys.rows - key);
    const Matrix<float> next = panel(layout.sums[key / kChunkKeys % 2], values.columns);
    table.attention_product(ViewOf(Rows(values, key, chunk).Transposed()),
                            ViewOf(Rows(weights, key, chunk)), factors, ViewOf(sums), ViewOf(next));
    sums = {next.data, next.rows, width, next.row_stride};
  }

  const Matrix<float> output = Rows(head.output, first, count);
  CopyTransposed({sums.data, sums.rows, count, sums.row_stride}, output);
  if (options_.zero_nan_weights || options_.zero_masked_rows)
    ZeroWeights(options_, mask, weights, values, output);
}

}  // namespace ragtime::kernels
