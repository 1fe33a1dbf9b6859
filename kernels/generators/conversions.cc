// Conversions between FP32 and the quantised types. Every step is exact or rounds as IEEE says, so
// vector and scalar code agree. No output may overlap an input.

#include "kernels/function.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

using Halide::cast;
using Halide::reinterpret;

// Uses the widest vectors that a row can fill. A row's last vector overlaps the one before it.
void Vectorize(Halide::Stage stage, const Halide::Var& column, const Expr& columns) {
  for (const int width : {32, 16, 8}) {
    stage.specialize(columns >= width).vectorize(column, width, Halide::TailStrategy::ShiftInwards);
  }
}

// Clips x, rounds it half to even, and adds `zero`. A NaN becomes the low bound.
Expr ToByte(const Expr& x, const Expr& low, const Expr& high, const Expr& zero) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves an integer in the low bits.
  const Expr raised = strict_float(select(x > low, x, low));
  const Expr rounded = strict_float(select(raised < high, raised, high) + kRounder);
  return cast<uint8_t>(reinterpret<int32_t>(rounded)) + cast<uint8_t>(zero);
}

Expr WithOffset(const Expr& sum, const Expr& offset) {
  return cast<float>(
      reinterpret<int32_t>(reinterpret<uint32_t>(sum) + reinterpret<uint32_t>(offset)));
}

class Quantize : public Halide::Generator<Quantize> {
 public:
  Input<Buffer<float>> input{"input", 1};
  Input<float> scale{"scale"};
  Input<float> low{"low"};
  Input<float> high{"high"};
  Input<int32_t> zero{"zero"};
  Output<Buffer<uint8_t>> output{"output", 1};

  void generate() {
    Var i("i");
    output(i) = ToByte(strict_float(input(i) / scale), low, high, zero);
    StartAtZero(input, output);
    Vectorize(static_cast<Func>(output), i, output.dim(0).extent());
  }
};

class Dequantize : public Halide::Generator<Dequantize> {
 public:
  Input<Buffer<uint8_t>> input{"input", 1};
  Input<uint8_t> flip{"flip"};  // XOR with this makes signed bytes unsigned.
  Input<int32_t> zero{"zero"};
  Input<float> scale{"scale"};
  Output<Buffer<float>> output{"output", 1};

  void generate() {
    Var i("i");
    const Expr code = cast<float>((cast<int32_t>(input(i)) ^ cast<int32_t>(flip)) - zero);
    output(i) = strict_float(code * scale);
    StartAtZero(input, output);
    Vectorize(static_cast<Func>(output), i, output.dim(0).extent());
  }
};

class ToBfloats : public Halide::Generator<ToBfloats> {
 public:
  Input<Buffer<float>> input{"input", 2};  // (column, row)
  Output<Buffer<uint16_t>> output{"output", 2};

  void generate() {
    Var column("column"), row("row");
    const Expr bits = reinterpret<uint32_t>(input(column, row));
    const Expr rounded =
        select((bits & 0x7fffffff) > 0x7f800000, bits | 0x400000, bits + 0x7fff + (bits >> 16 & 1));
    output(column, row) = cast<uint16_t>(rounded >> 16);
    StartAtZero(input, output);
    Vectorize(static_cast<Func>(output), column, output.dim(0).extent());
  }
};

class SumsToFloats : public Halide::Generator<SumsToFloats> {
 public:
  Input<Buffer<int32_t>> sums{"sums", 2};  // (column, row)
  Input<int32_t> kind{"kind"};
  Input<Buffer<int32_t>> offsets{"offsets", 1};
  Input<Buffer<float>> scales{"scales", 1};
  Input<Buffer<float>> biases{"biases", 1};
  Input<float> low{"low"};
  Input<float> high{"high"};
  Input<float> row_scale{"row_scale"};
  Input<bool> add_residual{"add_residual"};
  Input<Buffer<float>> residual{"residual", 2};
  Output<Buffer<float>> output{"output", 2};

  void generate() {
    Var column("column"), row("row");
    const Expr sum =
        select(kind == static_cast<int>(SumKind::kFloats), reinterpret<float>(sums(column, row)),
               WithOffset(sums(column, row), offsets(column)));
    const Expr value = strict_float(sum * (row_scale * scales(column)) + biases(column));
    output(column, row) = select(add_residual, BoundedSum(value, residual(column, row), low, high),
                                 Bounded(value, low, high));
    StartAtZero(sums, offsets, scales, biases, residual, output);
    for (const SumKind each : {SumKind::kIntegers, SumKind::kFloats}) {
      Halide::Stage stage = output.specialize(kind == static_cast<int>(each));
      Vectorize(stage.specialize(add_residual), column, output.dim(0).extent());
      Vectorize(stage, column, output.dim(0).extent());
    }
  }
};

class SumsToBytes : public Halide::Generator<SumsToBytes> {
 public:
  Input<Buffer<int32_t>> sums{"sums", 2};  // (column, row)
  Input<Buffer<int32_t>> offsets{"offsets", 1};
  Input<Buffer<float>> scales{"scales", 1};
  Input<Buffer<float>> biases{"biases", 1};
  Input<float> low{"low"};
  Input<float> high{"high"};
  Input<int32_t> zero{"zero"};
  Output<Buffer<uint8_t>> output{"output", 2};

  void generate() {
    Var column("column"), row("row");
    const Expr sum = WithOffset(sums(column, row), offsets(column));
    output(column, row) =
        ToByte(strict_float(sum * scales(column) + biases(column)), low, high, zero);
    StartAtZero(sums, offsets, scales, biases, output);
    Vectorize(static_cast<Func>(output), column, output.dim(0).extent());
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Quantize, quantize)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::Dequantize, dequantize)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::ToBfloats, to_bfloats)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::SumsToFloats, sums_to_floats)
HALIDE_REGISTER_GENERATOR(ragtime::kernels::SumsToBytes, sums_to_bytes)
