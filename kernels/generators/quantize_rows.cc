// The two passes that quantise each row of a matrix with a scale of its own. A row has at least
// kShortestQuantizedRow values.

#include "Halide.h"
#include "kernels/generators/schedule.h"
#include "kernels/quantized/quantize_floats.h"

namespace ragtime::kernels {
namespace {

using Halide::reinterpret;

// Gives max(0, max(row)) and then max(0, -min(row)). A NaN counts as larger than the infinity of
// its sign, because the values are compared by their bits.
class RowRanges : public Halide::Generator<RowRanges> {
 public:
  Input<Buffer<float>> input{"input", 2};     // (column, row)
  Output<Buffer<float>> output{"output", 2};  // (side, row)

  void generate() {
    const int lanes = natural_vector_size<float>();
    const Expr length = input.dim(0).extent();
    Var lane("lane"), side("side"), row("row");
    RDom vector(0, (length + lanes - 1) / lanes), across(0, lanes);
    const Expr value = input(min(vector * lanes, length - lanes) + lane, row);
    const Expr bits =
        reinterpret<int32_t>(reinterpret<uint32_t>(value) ^ (cast<uint32_t>(side) << 31));
    Func by_lane("by_lane"), largest("largest");
    by_lane(lane, side, row) = 0;
    by_lane(lane, side, row) = max(by_lane(lane, side, row), bits);
    largest(side, row) = 0;
    largest(side, row) = max(largest(side, row), by_lane(across, side, row));
    output(side, row) = reinterpret<float>(largest(side, row));

    StartAtZero(input, output);
    output.bound(side, 0, 2).unroll(side);
    by_lane.compute_at(output, row).vectorize(lane, lanes).unroll(side);
    by_lane.update().reorder(lane, side, vector).vectorize(lane, lanes).unroll(side);
    largest.compute_at(output, row).unroll(side);
    largest.update().atomic().vectorize(across).unroll(side);
  }
};

// Rounds input * gain + zero to a byte, and stores that XOR `flip`.
class RowsToBytes : public Halide::Generator<RowsToBytes> {
 public:
  Input<Buffer<float>> input{"input", 2};  // (column, row)
  Input<Buffer<float>> gains{"gains", 1};
  Input<Buffer<int32_t>> zeros{"zeros", 1};
  Input<uint8_t> flip{"flip"};
  Output<Buffer<uint8_t>> output{"output", 2};

  void generate() {
    constexpr float kRounder = 0x1.8p23F;  // Adding it leaves an integer in the low bits.
    Var column("column"), row("row");
    const Expr rounded = strict_float(input(column, row) * gains(row) + kRounder);
    const Expr steps =
        reinterpret<int32_t>(reinterpret<uint32_t>(rounded) - reinterpret<uint32_t>(kRounder));
    const Expr narrow = Halide::saturating_cast<int16_t>(steps) + cast<int16_t>(zeros(row));
    output(column, row) = Halide::saturating_cast<uint8_t>(narrow) ^ flip;
    StartAtZero(input, gains, zeros, output);
    output.vectorize(column, kShortestQuantizedRow, TailStrategy::ShiftInwards);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::RowRanges, row_ranges)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::RowsToBytes, rows_to_bytes)
