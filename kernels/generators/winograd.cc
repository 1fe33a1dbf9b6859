// The two transforms of Winograd's convolution, for one tile. Each is the same sums along x and
// then along y, for a vector of channels at a time. No output may overlap an input.

#include <vector>

#include "Halide.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

using Halide::Func;
using Halide::Var;
using Line = std::vector<Expr>;

constexpr float kA = kNearPoint, kB = kFarPoint;

// The weights of each sum are the coefficients of the polynomial that is zero at all other points.
Line ToPoints(const Line& d) {
  const auto at_end = [&](int i) {
    return kA * kA * kB * kB * d[i] - (kA * kA + kB * kB) * d[i + 2] + d[i + 4];
  };
  const auto at = [&](float p, float other) {
    return (d[4] - other * other * d[2]) + p * (d[3] - other * other * d[1]);
  };
  return {at_end(0), at(kA, kB), at(-kA, kB), at(kB, kA), at(-kB, kA), at_end(1)};
}

// Output i weighs each point by its i-th power.
Line FromPoints(const Line& m) {
  const Expr near_sum = m[1] + m[2], near_difference = m[1] - m[2];
  const Expr far_sum = m[3] + m[4], far_difference = m[3] - m[4];
  return {m[0] + near_sum + far_sum, kA * near_difference + kB * far_difference,
          kA * kA * near_sum + kB * kB * far_sum,
          kA * kA * kA * near_difference + kB * kB * kB * far_difference + m[5]};
}

class Transform {
 public:
  Transform(const Func& input, Line (*along)(const Line&)) {
    Line line, column;
    for (int i = 0; i < kWinogradPatch; ++i) line.push_back(input(c, i, y));
    halfway_(c, x, y) = mux(x, along(line));
    for (int i = 0; i < kWinogradPatch; ++i) column.push_back(halfway_(c, x, i));
    result = mux(y, along(column));
  }

  // Each vector of channels gets straight-line code. The last vector overlaps the one before it.
  void Schedule(Func output, int side, int lanes) {
    const Var vector("vector");
    output.bound(x, 0, side)
        .bound(y, 0, side)
        .split(c, vector, c, lanes, Halide::TailStrategy::ShiftInwards)
        .reorder(c, y, x, vector)
        .vectorize(c)
        .unroll(x)
        .unroll(y);
    halfway_.compute_at(output, vector).vectorize(c).unroll(x).unroll(y);
  }

  const Var c{"c"}, x{"x"}, y{"y"};
  Expr result;

 private:
  Func halfway_{"halfway"};
};

class WinogradForward : public Halide::Generator<WinogradForward> {
 public:
  Input<Buffer<float>> patch{"patch", 3};  // (channel, x, y)
  Output<Buffer<float>> points{"points", 3};

  void generate() {
    Transform t(patch, ToPoints);
    points(t.c, t.x, t.y) = t.result;
    StartAtZero(patch, points);
    t.Schedule(points, kWinogradPatch, natural_vector_size<float>());
  }
};

class WinogradBack : public Halide::Generator<WinogradBack> {
 public:
  Input<Buffer<float>> points{"points", 3};  // (filter, x, y)
  Input<Buffer<float>> bias{"bias", 1};
  Input<bool> add_residual{"add_residual"};
  Input<Buffer<float>> residual{"residual", 3};
  Input<float> low{"low"};
  Input<float> high{"high"};
  Output<Buffer<float>> output{"output", 3};

  void generate() {
    Transform t(points, FromPoints);
    const Expr sum = t.result + bias(t.c);
    output(t.c, t.x, t.y) = select(
        add_residual, BoundedSum(sum, residual(t.c, t.x, t.y), low, high), Bounded(sum, low, high));
    StartAtZero(points, bias, residual, output);
    t.Schedule(output, kWinogradTile, natural_vector_size<float>());
    output.specialize(add_residual);
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::WinogradForward, winograd_forward)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::WinogradBack, winograd_back)
