// Elementwise kernels: arithmetic and activations through strides, and the change of storage.

#include "kernels/opencl/generators/items.h"

namespace ragtime::opencl {
namespace {

// A thread for each element. Returns its variable.
Var SpreadOverThreads(Func output) {
  Var block("block"), thread("thread");
  output.gpu_tile(output.args()[0], block, thread, kThreads, Halide::TailStrategy::GuardWithIf);
  return thread;
}

template <typename T>
class Map : public Halide::Generator<Map<T>> {
 public:
  Items items;
  BufferInput<T> a{"a"};
  Halide::GeneratorInput<bool> has_b{"has_b"};
  BufferInput<T> b{"b"};
  Halide::GeneratorInput<int32_t> function{"function"};
  Halide::GeneratorInput<int32_t> columns{"columns"};
  ActivationInputs<T> activation;
  Halide::GeneratorOutput<Halide::Buffer<T>> output{"output", 1};

  void generate() {
    items.Bisect();
    const Var i("i");
    const RDom axis(0, (items.table.dim(0).extent() - int{kMapFields}) / int{kAxisFields}, "axis");
    const auto of_axis = [&](int field) {
      return items.FieldAt(int{kMapFields} + axis * int{kAxisFields} + field, i);
    };

    Func places("places");  // What is left of the element's position, and its places in a and b.
    places(i) = {i - items.FieldAt(kFirst, i), items.FieldAt(kOffsetOfA, i),
                 items.FieldAt(kOffsetOfB, i)};
    const Halide::Tuple at = places(i);
    const Expr rest = Quotient(at[0], of_axis(kSize));
    const Expr index = at[0] - rest * of_axis(kSize);
    places(i) = {rest, at[1] + index * of_axis(kStrideOfA), at[2] + index * of_axis(kStrideOfB)};

    const Expr x = Load(a, at[1]);
    const Expr combined = kernels::Combined(function, x, Load(b, select(has_b, at[2], 0)));
    output(i) = StoredAs<T>(activation.Apply(select(has_b, combined, x), Remainder(i, columns)));

    kernels::StartAtZero(a, b, activation.slopes, output);
    const Var thread = SpreadOverThreads(output);
    items.found.compute_at(output, thread);
    places.compute_at(output, thread);
    output.specialize(activation.Plain());
  }
};

template <typename From, typename To>
class Convert : public Halide::Generator<Convert<From, To>> {
 public:
  BufferInput<From> input{"input"};
  Halide::GeneratorOutput<Halide::Buffer<To>> output{"output", 1};

  void generate() {
    const Var i("i");
    output(i) = StoredAs<To>(Load(input, i));
    kernels::StartAtZero(input, output);
    SpreadOverThreads(output);
  }
};

using MapFloats = Map<float>;
using MapHalves = Map<uint16_t>;
using Narrow = Convert<float, uint16_t>;
using Widen = Convert<uint16_t, float>;

}  // namespace
}  // namespace ragtime::opencl

HALIDE_REGISTER_GENERATOR(ragtime::opencl::MapFloats, map_floats)
HALIDE_REGISTER_GENERATOR(ragtime::opencl::MapHalves, map_halves)
HALIDE_REGISTER_GENERATOR(ragtime::opencl::Narrow, narrow)
HALIDE_REGISTER_GENERATOR(ragtime::opencl::Widen, widen)
