// The stages of attention, for one block of queries.
//
// Each query has a vector lane to itself. Keys and values are then only ever broadcast, so they
// are read in place through any strides, and the softmax needs no sum across lanes and has no
// tail, however short the sequence. A panel's rows are Tiling::queries apart, and the kernels
// compute any whole number of query steps of each.

#include <algorithm>
#include <vector>

#include "Halide.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

using Halide::Stage;

// Gives each width of `panel` a schedule of its own, and returns them. In each, one iteration of
// the loop over `block` covers all the queries.
std::vector<Stage> ForEachWidth(Halide::GeneratorOutput<Halide::Buffer<float>>& panel,
                                const Halide::Var& query, const Halide::Var& block,
                                const Tiling& tiling) {
  std::vector<Stage> stages;
  for (int width = tiling.queries; width > 0; width -= tiling.query_step) {
    Stage stage = width > tiling.query_step ? panel.specialize(panel.dim(0).extent() == width)
                                            : static_cast<Halide::Func>(panel);
    stages.push_back(stage.split(query, block, query, width, Halide::TailStrategy::RoundUp));
  }
  return stages;
}

// output = (matrix * panel) * factors + addends. It turns queries into scores, and weights into
// outputs. The output overlaps nothing.
class AttentionProduct : public Halide::Generator<AttentionProduct> {
 public:
  Input<Buffer<float>> matrix{"matrix", 2};    // (k, row)
  Input<Buffer<float>> panel{"panel", 2};      // (query, k)
  Input<Buffer<float>> factors{"factors", 1};  // (query)
  Input<Buffer<float>> addends{"addends", 2};  // (query, row)
  Output<Buffer<float>> output{"output", 2};   // (query, row)

  void generate() {
    const Tiling tiling = TilingFor(get_target());
    const int lanes = natural_vector_size<float>();
    Var query("query"), row("row"), block("block"), tile("tile");
    RDom k(0, matrix.dim(0).extent(), "k");

    Func sum("sum");
    sum(query, row) += panel(query, k) * matrix(k, row);
    // Masks hold -inf or the lowest float, which must swallow the score as they do in ONNX.
    output(query, row) = strict_float(sum(query, row) * factors(query) + addends(query, row));

    StartAtZero(matrix, panel, factors, addends, output);
    matrix.dim(0).set_stride(Expr());
    panel.dim(1).set_stride(tiling.queries);
    output.dim(1).set_stride(tiling.queries);

    const auto in_registers = [&](auto&& stage) {
      stage.vectorize(query, lanes).unroll(query).unroll(row);
    };
    // The last tile overlaps the one before it.
    const auto in_tiles = [&](Stage stage, int height) {
      in_registers(stage.split(row, tile, row, height, TailStrategy::ShiftInwards)
                       .reorder(query, row, tile, block));
    };
    for (Stage& stage : ForEachWidth(output, query, block, tiling)) {
      in_tiles(stage.specialize(output.dim(1).extent() >= tiling.attention_rows),
               tiling.attention_rows);
      in_tiles(stage, 1);
    }
    in_registers(sum.compute_at(output, tile));
    in_registers(sum.update().reorder(query, row, k).unroll(k, std::min(tiling.round, 4)));
  }
};

// The softmax of each query's scores is its weights times its share. The weights may be the same
// buffer as the scores.
class AttentionSoftmax : public Halide::Generator<AttentionSoftmax> {
 public:
  Input<Buffer<float>> scores{"scores", 2};     // (query, key)
  Output<Buffer<float>> weights{"weights", 2};  // (query, key)
  Output<Buffer<float>> shares{"shares", 1};    // (query)

  void generate() {
    const Tiling tiling = TilingFor(get_target());
    const int lanes = natural_vector_size<float>();
    Var query("query"), row("row"), block("block");
    RDom key(0, scores.dim(1).extent(), "key");

    Func highest("highest"), total("total");
    highest(query) = scores(query, 0);
    highest(query) = max(highest(query), scores(query, key));
    weights(query, row) = ExpOfNegative(strict_float(scores(query, row) - highest(query)));
    total(query) += weights(query, key);
    shares(query) = strict_float(1.0F / total(query));

    StartAtZero(scores, weights, shares);
    scores.dim(1).set_stride(tiling.queries);
    weights.dim(1).set_stride(tiling.queries);
    shares.dim(0).set_extent(weights.dim(0).extent());

    const auto across = [&](auto&& stage) { stage.vectorize(query, lanes).unroll(query); };
    for (Stage& stage : ForEachWidth(weights, query, block, tiling))
      stage.reorder(query, row, block).vectorize(query);
    for (Stage& stage : ForEachWidth(shares, query, block, tiling)) across(stage);
    across(highest.compute_at(weights, block));
    across(total.compute_at(shares, block));
    for (Func reduction : {highest, total}) across(reduction.update().reorder(query, key));
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::AttentionProduct, attention_product)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::AttentionSoftmax, attention_softmax)
