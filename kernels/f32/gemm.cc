#include "kernels/f32/gemm.h"

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/copy.h"
#include "kernels/subnormals.h"
#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

constexpr int64_t kMinBlockRows = 4 * kTileRows;
constexpr int64_t kMaxBlockRows = 20 * kTileRows;
// Up to this many floats of weights stay in the cache.
constexpr int64_t kCachedWeights = 32 << 10;

int64_t PanelCount(const PackedWeights& weights) {
  return CeilDiv(weights.columns, TilingFor(weights.isa).panel);
}

const float* PanelData(const PackedWeights& weights, int64_t panel) {
  return weights.data + panel * (weights.depth + 1) * TilingFor(weights.isa).panel;
}

// Chooses what to prefetch while a block is multiplied by each panel. That is usually the next
// panel. If the weights stay in the cache anyway, it is the next block's input, or its output if
// that is larger, because the hardware's prefetcher does not follow a tile through short rows.
class Lookahead {
 public:
  // The block has `rows` from `row` on, and ends with panel `last - 1`. Panel `after` comes next.
  Lookahead(const Gemm& gemm, int64_t row, int64_t rows, int64_t last, int64_t after)
      : last_(last), after_(after) {
    const PackedWeights& weights = gemm.weights;
    start_ = weights.data;
    share_ = PanelData(weights, 1) - weights.data;
    const int64_t next = row + rows, panels = PanelCount(weights);
    if (share_ * panels > kCachedWeights || next == gemm.rows) return;
    const bool reads_more = weights.depth >= weights.columns;
    const int64_t stride =
        reads_more ? weights.depth + gemm.input_gap : weights.columns + gemm.output_gap;
    start_ = (reads_more ? gemm.input : gemm.output) + next * stride;
    share_ = std::min(rows, gemm.rows - next) * stride / panels;
    after_ = 0;
  }

  int64_t floats() const { return share_; }
  const float* During(int64_t panel) const {
    return start_ + (panel + 1 < last_ ? panel + 1 : after_) * share_;
  }

 private:
  const float* start_;
  int64_t share_;
  int64_t last_;
  int64_t after_;
};

// The floats from one row of sums to the next. The residual has the stride of the output.
struct RowStrides {
  int64_t start, output;
};

// The operands of one multiplication by a panel. `residual` may be null.
struct Operands {
  const float* weights;
  const float* start;  // The sums start from these.
  const float* next;   // What to prefetch meanwhile.
  const float* residual;
  std::pair<float, float> bounds;
  float* output;
};

// Tiles of one height and width, ready to be multiplied by one panel after another.
class Strip {
 public:
  // A strip has `count` tiles from row `row` on. Its block has `all` tiles, of which `first` come
  // before the strip.
  struct Place {
    int64_t row, height, first, count, all;
  };

  Strip(Isa isa, Matrix<const float> input, int64_t width, RowStrides strides, int64_t prefetched,
        Place place)
      : tiling_(TilingFor(isa)),
        kernel_(TableFor(isa).gemms[width / tiling_.panel_step - 1]),
        place_(place),
        strides_(strides),
        ahead_(prefetched * place.first / place.all),
        pace_(static_cast<int32_t>(
            std::min<int64_t>(CeilDiv(prefetched * tiling_.round,
                                      (input.columns + 1) * tiling_.prefetches() * place.all),
                              kCacheLineFloats))),
        input_(Tiles(input.columns, input.row_stride, &input(place.row, 0))),
        panel_(nullptr, {{tiling_.panel}, {input.columns, tiling_.panel}}),
        start_(Tiles(width, strides.start)),
        residual_(Tiles(width, strides.output)),
        output_(Tiles(width, strides.output)) {}

  void Multiply(const Operands& x) {
    if (place_.count == 0) return;
    const bool has_residual = x.residual != nullptr;
    float* output = x.output + place_.row * strides_.output;
    const float* addends = has_residual ? x.residual + place_.row * strides_.output : output;
    kernel_(input_, panel_.At(x.weights), start_.At(x.start + place_.row * strides_.start),
            has_residual, residual_.At(addends), x.bounds.first, x.bounds.second, x.next + ahead_,
            pace_, addends, output, output_.At(output));
  }

 private:
  View<3> Tiles(int64_t width, int64_t stride, const float* data = nullptr) const {
    return {data, {{width}, {place_.height, stride}, {place_.count, place_.height * stride}}};
  }

  const Tiling tiling_;
  const Table::GemmKernel kernel_;
  const Place place_;
  const RowStrides strides_;
  const int64_t ahead_;
  const int32_t pace_;
  View<3> input_;
  View<2> panel_;
  View<3> start_;
  View<3> residual_;
  View<3> output_;
};

// Cuts a block into tiles. A tile with few rows cannot hide the latency of its sums, so 13 rows run
// as 5 + 4 + 4, and not as 6 + 6 + 1.
std::array<Strip, 2> StripsOf(Isa isa, Matrix<const float> input, int64_t width, RowStrides strides,
                              int64_t prefetched) {
  const int64_t tiles = CeilDiv(input.rows, kTileRows);
  const int64_t low = input.rows / tiles;
  const int64_t tall = input.rows % tiles;
  const auto strip_at = [&](Strip::Place place) {
    return Strip(isa, input, width, strides, prefetched, place);
  };
  return {strip_at({0, low + 1, 0, tall, tiles}),
          strip_at({tall * (low + 1), low, tall, tiles - tall, tiles})};
}

// Returns the most floats of a panel that a block takes in one pass. Two such slices stay in L2
// beside the block. With few rows, prefetching the weights needs all the misses that L1 can have in
// flight, so a slice must stay in L1.
int64_t SliceFloats(int64_t rows) { return rows <= 8 * kTileRows ? 8 << 10 : 32 << 10; }

// Multiplies by a panel that is too deep for the cache, one slice along k at a time. Each slice
// goes on from the sums of the one before, so the bits are those of a single pass.
void MultiplyInSlices(Isa isa, Matrix<const float> input, int64_t width, int64_t output_stride,
                      const Operands& whole) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const int64_t panel = TilingFor(isa).panel, depth = input.columns;
  const int64_t step =
      RoundUp(CeilDiv(depth, CeilDiv(depth * panel, SliceFloats(input.rows))), kCacheLineFloats);
  alignas(64) float sums[kMaxBlockRows * kMaxPanel];
  for (int64_t k = 0; k < depth; k += step) {
    const bool is_first = k == 0, is_last = k + step >= depth;
    Operands x = whole;
    if (!is_last)
      x = {.next = whole.weights + (k + step) * panel,
           .bounds = {-kInfinity, kInfinity},
           .output = sums};
    x.weights = whole.weights + k * panel;
    x.start = is_first ? whole.start : sums;
    const int64_t stride = is_last ? output_stride : width;
    const Matrix<const float> slice = {&input(0, k), input.rows, std::min(step, depth - k),
                                       input.row_stride};
    for (Strip& strip : StripsOf(isa, slice, width, {is_first ? 0 : width, stride}, step * panel))
      strip.Multiply(x);
  }
}

// Multiplies rows by the weights from `panel` on. `output.columns` must be a whole number of
// panels, or a whole number of steps within one panel. `residual` may be null, and otherwise
// has the strides of `output`.
void MultiplyPanels(const PackedWeights& weights, const Activation& activation,
                    Matrix<const float> input, int64_t panel, const Lookahead& ahead,
                    const float* residual, Matrix<float> output) {
  const int64_t width = std::min<int64_t>(TilingFor(weights.isa).panel, output.columns);
  int64_t column = 0;
  if (const int64_t pairs = output.columns / (2 * width);
      input.rows <= kThinRows && residual == nullptr && pairs > 0) {
    const int64_t size = (weights.depth + 1) * width;
    TableFor(weights.isa)
        .gemv(View(input.data, {{weights.depth}, {input.rows, input.row_stride}}),
              View(PanelData(weights, panel),
                   {{width}, {weights.depth + 1, width}, {2, size}, {pairs, 2 * size}}),
              View(output.data,
                   {{width}, {2, width}, {pairs, 2 * width}, {output.rows, output.row_stride}}));
    column = 2 * pairs * width;
    panel += 2 * pairs;
    if (!activation.changes_nothing())
      Activate(weights.isa, activation, {output.data, output.rows, column, output.row_stride});
  }

  const int64_t line = TilingFor(weights.isa).panel, stride = output.row_stride;
  const bool is_deep = weights.depth * line > SliceFloats(input.rows) && input.rows > kTileRows;
  auto strips = StripsOf(weights.isa, input, width, {0, stride}, ahead.floats());
  for (; column < output.columns; column += width, ++panel) {
    const Operands operands = {.weights = PanelData(weights, panel) + line,
                               .start = PanelData(weights, panel),
                               .next = ahead.During(panel),
                               .residual = residual != nullptr ? residual + column : nullptr,
                               .bounds = activation.Bounds(),
                               .output = output.data + column};
    if (is_deep) {
      MultiplyInSlices(weights.isa, input, width, stride, operands);
    } else {
      for (Strip& strip : strips) strip.Multiply(operands);
    }
    if (activation.only_bounds()) continue;
    Activate(weights.isa, activation.From(column),
             {output.data + column, output.rows, width, output.row_stride});
  }
}

// Returns the multiple to which the columns of a last panel are rounded up.
int64_t ColumnStep(Isa isa, const Activation& activation) {
  return activation.only_bounds() ? TilingFor(isa).panel_step : TilingFor(isa).column_step();
}

// Multiplies by a last panel that ends within a step, through buffers of whole steps.
void MultiplyThroughCopies(const PackedWeights& weights, const Activation& activation,
                           Matrix<const float> input, int64_t panel, const Lookahead& ahead,
                           const float* residual, Matrix<float> output) {
  const int64_t width = RoundUp(output.columns, ColumnStep(weights.isa, activation));
  float sums[kMaxBlockRows * kMaxPanel];
  float addends[kMaxBlockRows * kMaxPanel];
  if (residual != nullptr) {
    std::fill_n(addends, output.rows * width, 0.0F);
    CopyRows<float>({residual, output.rows, output.columns, output.row_stride}, addends, width);
  }
  float slopes[kMaxPanel] = {};
  Activation wider = activation;
  if (activation.slopes != nullptr) {
    std::copy_n(activation.slopes, output.columns, slopes);
    wider.slopes = slopes;
  }
  MultiplyPanels(weights, wider, input, panel, ahead, residual != nullptr ? addends : nullptr,
                 {sums, output.rows, width});
  CopyRows<float>({sums, output.rows, output.columns, width}, output.data, output.row_stride);
}

// Multiplies one block of rows by the panels [first, last).
void RunBlock(const Gemm& gemm, int64_t row, int64_t rows, int64_t first, int64_t last,
              int64_t after) {
  const PackedWeights& weights = gemm.weights;
  const int64_t width = TilingFor(weights.isa).panel;
  const int64_t stride = weights.depth + gemm.input_gap;
  const Matrix<const float> input = {gemm.input + row * stride, rows, weights.depth, stride};
  const int64_t output_stride = weights.columns + gemm.output_gap;
  const auto at = [&](auto* matrix, int64_t panel) {
    return matrix != nullptr ? matrix + row * output_stride + panel * width : nullptr;
  };
  const Lookahead ahead(gemm, row, rows, last, after);
  const int64_t whole = std::min(last, weights.columns / width);
  if (first < whole) {
    MultiplyPanels(weights, gemm.activation.From(first * width), input, first, ahead,
                   at(gemm.residual, first),
                   {at(gemm.output, first), rows, (whole - first) * width, output_stride});
  }
  if (whole == last) return;

  const int64_t columns = weights.columns % width;
  const auto multiply = columns % ColumnStep(weights.isa, gemm.activation) == 0
                            ? MultiplyPanels
                            : MultiplyThroughCopies;
  multiply(weights, gemm.activation.From(whole * width), input, whole, ahead,
           at(gemm.residual, whole), {at(gemm.output, whole), rows, columns, output_stride});
}

}  // namespace

// Blocks have about the same height, which is a whole number of tiles.
void UnpackBiases(const PackedWeights& weights, float* to) { UnpackRow(weights, -1, to); }

PackedWeights PickRows(const PackedWeights& weights, const int32_t* rows, int64_t count,
                       const float* bias, float* storage) {
  const int64_t width = TilingFor(weights.isa).panel;
  float* to = storage;
  for (int64_t column = 0; column < weights.columns; column += width) {
    const float* panel = PanelData(weights, column / width);
    const int64_t real = std::min(width, weights.columns - column);
    to = std::fill_n(std::copy_n(bias + column, real, to), width - real, 0);
    for (int64_t i = 0; i < count; ++i)
      to = std::copy_n(panel + (1 + int64_t{rows[i]}) * width, width, to);
  }
  return {weights.isa, count, weights.columns, storage};
}

int64_t BlockRows(int64_t rows, int64_t depth) {
  static const int64_t block_bytes = L2CacheBytes() * 3 / 8;
  const int64_t row_bytes = std::max<int64_t>(depth, 1) * int64_t{sizeof(float)};
  const int64_t most =
      std::clamp(block_bytes / row_bytes / kTileRows * kTileRows, kMinBlockRows, kMaxBlockRows);
  rows = std::max<int64_t>(rows, 1);
  return RoundUp(CeilDiv(rows, CeilDiv(rows, most)), kTileRows);
}

int64_t PackedSize(Isa isa, int64_t depth, int64_t columns) {
  return (depth + 1) * RoundUp(columns, TilingFor(isa).panel);
}

PackedWeights Pack(Isa isa, Matrix<const float> weights, const float* bias, float* storage) {
  PackBlock(isa, weights.rows, weights, 0, 0, bias, storage);
  return {isa, weights.rows, weights.columns, storage};
}

void PackBlock(Isa isa, int64_t depth, Matrix<const float> block, int64_t row, int64_t column,
               const float* bias, float* storage) {
  const int width = TilingFor(isa).panel;
  for (int64_t first = 0; first < block.columns; first += width) {
    const int64_t count = std::min<int64_t>(width, block.columns - first);
    float* panel = storage + (column + first) * (depth + 1);
    for (int j = 0; row == 0 && j < width; ++j)
      panel[j] = bias != nullptr && j < count ? bias[column + first + j] : 0;
    float* to = panel + (1 + row) * width;
    for (int64_t k = 0; k < block.rows; ++k) {
      if (block.column_stride == 1) {
        to = std::copy_n(&block(k, first), count, to);
      } else {
        for (int64_t j = 0; j < count; ++j) *to++ = block(k, first + j);
      }
      to = std::fill_n(to, width - count, 0.0F);
    }
  }
}

void UnpackRow(const PackedWeights& weights, int64_t row, float* to) {
  const int64_t width = TilingFor(weights.isa).panel;
  for (int64_t first = 0; first < weights.columns; first += width) {
    std::copy_n(PanelData(weights, first / width) + (1 + row) * width,
                std::min(width, weights.columns - first), to + first);
  }
}

void UnpackColumn(const PackedWeights& weights, int64_t column, float* to) {
  const int64_t width = TilingFor(weights.isa).panel;
  const float* from = PanelData(weights, column / width) + width + column % width;
  for (int64_t k = 0; k < weights.depth; ++k) to[k] = from[k * width];
}

int64_t Gemm::tiles() const {
  return CeilDiv(rows, BlockRows(rows, weights.depth)) * PanelCount(weights);
}

void Gemm::Run(int64_t begin, int64_t end) const {
  const FlushSubnormals flush;
  const int64_t block_rows = BlockRows(rows, weights.depth);
  const int64_t panels = PanelCount(weights);
  for (int64_t tile = begin; tile < end;) {
    const int64_t row = tile / panels * block_rows;
    const int64_t first = tile % panels;
    const int64_t last = std::min(panels, first + end - tile);
    tile += last - first;
    const int64_t after = tile < end ? 0 : last - (more_weights_follow ? 0 : 1);
    RunBlock(*this, row, std::min(block_rows, rows - row), first, last, after);
  }
}

}  // namespace ragtime::kernels
