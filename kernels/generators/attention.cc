// Attention of one block of queries to one head's keys and values.
//
// Each query has a vector lane to itself. Keys and values are then only ever broadcast, so they
// are read in place through any strides, and the softmax needs no sum across lanes and has no
// tail, however short the sequence.

#include "Halide.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

class Attention : public Halide::Generator<Attention> {
 public:
  Input<Buffer<float>> queries{"queries", 2};  // (query, feature)
  Input<Buffer<float>> keys{"keys", 2};        // (feature, key)
  Input<Buffer<float>> values{"values", 2};    // (feature, key)
  Input<Buffer<float>> mask{"mask", 2};        // (query, key), added to the scores
  Input<float> scale{"scale"};
  // The outputs' second extents are whole tiles. The first two are scratch space, passed in so
  // that the kernel never allocates.
  Output<Buffer<float>> scores{"scores", 2};    // (query, key)
  Output<Buffer<float>> weights{"weights", 2};  // (query, key)
  Output<Buffer<float>> output{"output", 2};    // (query, feature)

  void generate() {
    const Tiling tiling = TilingFor(get_target());
    const int lanes = natural_vector_size<float>();
    Var query("query"), row("row"), tile("tile");
    RDom feature(0, keys.dim(0).extent(), "feature");
    RDom key(0, keys.dim(1).extent(), "key");
    // A last tile repeats the last row.
    const Expr key_row = min(row, keys.dim(1).extent() - 1);
    const Expr value_row = min(row, values.dim(0).extent() - 1);

    Func dot("dot"), highest("highest"), total("total"), share("share"), mix("mix");
    dot(query, row) += queries(query, feature) * keys(feature, key_row);
    // Masks hold -inf or the lowest float, which must swallow the score as they do in ONNX.
    scores(query, row) = strict_float(dot(query, row) * scale + mask(query, key_row));
    highest(query) = scores(query, 0);
    highest(query) = max(highest(query), scores(query, key));
    weights(query, row) = Exp(strict_float(scores(query, row) - highest(query)));
    total(query) += weights(query, key);
    share(query) = strict_float(1.0F / total(query));
    mix(query, row) += weights(query, key) * values(value_row, key);
    output(query, row) = mix(query, row) * share(query);

    StartAtZero(queries, keys, values, mask, scores, weights, output);
    ArePanels(tiling.queries, queries, mask, scores, weights, output);
    keys.dim(0).set_stride(Expr());
    values.dim(0).set_stride(Expr());

    const auto across = [&](auto&& stage) { stage.vectorize(query, lanes).unroll(query); };
    const auto in_register_tiles = [&](Func result, Func sum, const RVar& depth) {
      across(
          result.split(row, tile, row, tiling.attention_rows, TailStrategy::RoundUp).unroll(row));
      across(sum.compute_at(result, tile).unroll(row));
      across(sum.update().reorder(query, row, depth).unroll(row));
    };
    in_register_tiles(scores, dot, feature);
    in_register_tiles(output, mix, key);
    across(weights);
    for (Func reduction : {highest, total}) {
      across(reduction.compute_root());
      across(reduction.update().reorder(query, key));
    }
    across(share.compute_root());
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Attention, attention)
