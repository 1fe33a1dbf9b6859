// Multiplies rows of signs by one panel, with a popcount of bytes.
// kernels/quantized/binary_gemm.h has the method.

#include "kernels/generators/schedule.h"
#include "kernels/quantized/tile.h"

namespace ragtime::kernels {
namespace {

class SignTile : public Halide::Generator<SignTile> {
 public:
  Input<Buffer<uint32_t>> nonzero{"nonzero", 2};  // (0, row)
  Input<Buffer<uint8_t>> input{"input", 2};  // (byte, row): four of positives, four of negatives
  Input<Buffer<uint8_t>> panel{"panel", 2};  // (column, byte)
  Output<Buffer<int32_t>> sums{"sums", 2};   // (column, row), in whole tiles

  void generate() {
    constexpr int kWordsInARun = 7;  // Their counts fit in a byte.
    const int width = TilingFor(get_target()).sign_panel;
    const Expr words = panel.dim(1).extent() / 4;
    Var column("column"), row("row"), run("run"), tile("tile");

    RDom k(0, 4, 0, kWordsInARun, "k");
    const Expr word = run * kWordsInARun + k.y;
    k.where(word < words);
    const Expr weights = panel(column, 4 * word + k.x);
    const Expr positive = input(8 * word + k.x, row), negative = input(8 * word + 4 + k.x, row);
    Func opposite("opposite"), total("total");
    opposite(column, row, run) = cast<uint8_t>(0);
    opposite(column, row, run) += popcount((weights & negative) | (~weights & positive));

    RDom runs(0, (words + kWordsInARun - 1) / kWordsInARun, "runs");
    total(column, row) = 0;
    total(column, row) += cast<int32_t>(opposite(column, row, runs));
    sums(column, row) = cast<int32_t>(nonzero(0, row)) - 2 * total(column, row);

    StartAtZero(nonzero, input, panel, sums);
    ArePanels(width, panel);
    sums.dim(0).set_extent(width);

    const int lanes = natural_vector_size<uint8_t>();
    const auto whole_tile = [&](auto&& stage) {
      stage.vectorize(column, lanes).unroll(column).unroll(row);
    };
    whole_tile(sums.split(row, tile, row, kSpareRows, TailStrategy::RoundUp));
    whole_tile(total.compute_at(sums, tile));
    whole_tile(total.update().reorder(column, row, runs));
    whole_tile(opposite.compute_at(total, runs));
    whole_tile(opposite.update().reorder(column, row, k.x, k.y));
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::SignTile, signs)
