// Applies a BinaryFunction. Either operand may repeat one element, through a stride of 0.

#include "Halide.h"
#include "kernels/generators/functions.h"
#include "kernels/generators/schedule.h"

namespace ragtime::kernels {
namespace {

class Binary : public Halide::Generator<Binary> {
 public:
  Input<int32_t> function{"function"};
  Input<Buffer<float>> a{"a", 1};
  Input<Buffer<float>> b{"b", 1};
  Output<Buffer<float>> output{"output", 1};

  void generate() {
    using enum BinaryFunction;
    Var x("x");
    output(x) = Combined(function, a(x), b(x));

    StartAtZero(a, b, output);
    a.dim(0).set_stride(Expr());
    b.dim(0).set_stride(Expr());
    for (const BinaryFunction name : {kAdd, kSub, kMul, kDiv}) {
      Halide::Stage one_function = output.specialize(function == static_cast<int>(name));
      for (const auto& [a_stride, b_stride] : {std::pair{1, 1}, {1, 0}, {0, 1}}) {
        one_function.specialize(a.dim(0).stride() == a_stride && b.dim(0).stride() == b_stride)
            .vectorize(x, natural_vector_size<float>(), TailStrategy::GuardWithIf);
      }
    }
  }
};

}  // namespace
}  // namespace ragtime::kernels

HALIDE_REGISTER_GENERATOR(ragtime::kernels::Binary, binary)
