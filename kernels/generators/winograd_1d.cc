// The two transforms of Winograd's 1D convolution, for consecutive tiles. No output may overlap an
// input. The last vector of channels overlaps the one before it.

#include "kernels/winograd/winograd_1d.h"

#include <cmath>
#include <vector>

#include "Halide.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

constexpr int kTile = Winograd1d::kTile;
constexpr int kPoints = Winograd1d::kPoints;

float SquaredPoint(int pair) { return Winograd1d::kPairs[pair % 3] * Winograd1d::kPairs[pair % 3]; }

class Winograd1dForward : public Halide::Generator<Winograd1dForward> {
 public:
  Input<Buffer<float>> pixels{"pixels", 2};   // (channel, x)
  Output<Buffer<float>> points{"points", 3};  // (channel, point, tile)

  void generate() {
    Var c("c"), point("point"), tile("tile"), vector("vector");
    // The weights of each sum are the coefficients of the polynomial that is zero at all other
    // points. `without` takes the factors for the two other pairs, from pixel i on.
    const auto d = [&](int i) { return pixels(c, tile * kTile + i); };
    const auto without = [&](int pair, int i) {
      const float a = SquaredPoint(pair + 1), b = SquaredPoint(pair + 2);
      return d(i + 4) - (a + b) * d(i + 2) + a * b * d(i);
    };
    std::vector<Expr> sums;
    for (int pair = 0; pair < 3; ++pair) {
      sums.push_back(without(pair, 1) + Winograd1d::kPairs[pair] * without(pair, 0));
      sums.push_back(without(pair, 1) - Winograd1d::kPairs[pair] * without(pair, 0));
    }
    sums.push_back(without(0, 2) - SquaredPoint(0) * without(0, 0));
    points(c, point, tile) = mux(point, sums);

    StartAtZero(pixels, points);
    points.bound(point, 0, kPoints)
        .split(c, vector, c, natural_vector_size<float>(), TailStrategy::ShiftInwards)
        .reorder(c, point, vector)
        .vectorize(c)
        .unroll(point);
  }
};

class Winograd1dBack : public Halide::Generator<Winograd1dBack> {
 public:
  Input<Buffer<float>> points{"points", 3};  // (filter, point, tile)
  Input<Buffer<float>> bias{"bias", 1};
  Input<bool> add_residual{"add_residual"};
  Input<Buffer<float>> residual{"residual", 2};
  Input<float> low{"low"};
  Input<float> high{"high"};
  Output<Buffer<float>> output{"output", 2};  // (filter, x), which may end within a tile

  void generate() {
    const int lanes = natural_vector_size<float>();
    Var c("c"), x("x"), tile("tile"), vector("vector");
    const auto at = [&](int point) -> Expr { return points(c, point, x / kTile); };
    // Output i weighs each point by its i-th power.
    std::vector<Expr> sums(kTile, bias(c));
    for (int i = 0; i < kTile; ++i) {
      for (int pair = 0; pair < 3; ++pair) {
        const Expr plus = at(2 * pair), minus = at(2 * pair + 1);
        const auto power = static_cast<float>(std::pow(Winograd1d::kPairs[pair], i));
        sums[i] += power * (i % 2 == 0 ? plus + minus : plus - minus);
      }
    }
    sums.back() += at(kPoints - 1);
    const Expr sum = mux(x % kTile, sums);
    output(c, x) =
        select(add_residual, BoundedSum(sum, residual(c, x), low, high), Bounded(sum, low, high));

    StartAtZero(points, bias, residual, output);
    output.split(x, tile, x, kTile, TailStrategy::GuardWithIf)
        .split(c, vector, c, lanes, TailStrategy::ShiftInwards)
        .reorder(c, x, vector, tile)
        .vectorize(c)
        .unroll(x)
        .specialize(add_residual);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Winograd1dForward, winograd_1d_forward)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::Winograd1dBack, winograd_1d_back)
