#include "kernels/f32/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "kernels/f32/transpose.h"
#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

constexpr float kNoMask = 0;

// The scratch space holds five panels with a lane for each query. These are their heights.
struct Panels {
  Panels(Isa isa, const AttentionHead& head)
      : width(TilingFor(isa).queries),
        features(head.queries.columns),
        keys(RoundUp(head.keys.rows, TilingFor(isa).attention_rows)),
        outputs(RoundUp(head.values.columns, TilingFor(isa).attention_rows)) {}

  int64_t width;
  int64_t features;  // The height of the panel of queries.
  int64_t keys;      // The height of the panels of the mask, the scores and the weights.
  int64_t outputs;
};

// Gives each row of `from` a lane of `panel`. Lanes that are left over hold zeros.
void ToLanes(Matrix<const float> from, int64_t width, float* panel) {
  if (from.rows < width) std::fill_n(panel, from.columns * width, 0.0F);
  CopyTransposed(from, {panel, from.columns, from.rows, width});
}

template <typename T>
Matrix<T> Rows(Matrix<T> matrix, int64_t first, int64_t count) {
  return {&matrix(first, 0), count, matrix.columns, matrix.row_stride, matrix.column_stride};
}

View<2> ViewOf(Matrix<const float> matrix) {
  return {matrix.data, {{matrix.columns, matrix.column_stride}, {matrix.rows, matrix.row_stride}}};
}

// One NaN among a query's weights spreads to them all, through their sum.
bool HasNan(Matrix<const float> panel, int64_t lane) {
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
void ZeroWeights(const Attention::Options& options, Matrix<const float> mask,
                 Matrix<const float> weights, Matrix<const float> values, Matrix<float> output) {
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

int64_t Attention::Blocks(Isa isa, const AttentionHead& head) {
  return CeilDiv(head.queries.rows, TilingFor(isa).queries);
}

int64_t Attention::ScratchSize(Isa isa, const AttentionHead& head) {
  const Panels panels(isa, head);
  return RoundUp(panels.width * (panels.features + 3 * panels.keys + panels.outputs),
                 kCacheLineFloats);
}

void Attention::Run(const AttentionHead& head, int64_t block) {
  const Panels panels(options_.isa, head);
  const int64_t width = panels.width;
  float* queries = scratch_;
  float* mask = queries + panels.features * width;
  float* scores = mask + panels.keys * width;
  float* weights = scores + panels.keys * width;
  float* sums = weights + panels.keys * width;

  const int64_t first = block * width;
  const int64_t count = std::min(width, head.queries.rows - first);
  ToLanes(Rows(head.queries, first, count), width, queries);

  // A mask that is the same for every query fills all lanes, so that it serves every block.
  Matrix<const float> mask_rows = {&kNoMask, width, head.keys.rows, 0, 0};
  if (head.mask.data != nullptr) {
    mask_rows = Rows(head.mask, first, head.mask.row_stride == 0 ? width : count);
  }
  if (mask_rows.data != staged_mask_) ToLanes(mask_rows, width, mask);
  staged_mask_ = mask_rows.data;

  const auto panel = [&](const float* data, int64_t rows) { return ViewOf({data, rows, width}); };
  TableFor(options_.isa)
      .attention(panel(queries, panels.features), ViewOf(head.keys), ViewOf(head.values),
                 panel(mask, head.keys.rows), options_.scale, panel(scores, panels.keys),
                 panel(weights, head.keys.rows), panel(sums, panels.outputs));

  const Matrix<float> output = Rows(head.output, first, count);
  CopyTransposed({sums, output.columns, count, width}, output);
  if (options_.zero_nan_weights || options_.zero_masked_rows) {
    ZeroWeights(options_, {mask, head.keys.rows, width}, {weights, head.keys.rows, width},
                head.values, output);
  }
}

}  // namespace ragtime::kernels
