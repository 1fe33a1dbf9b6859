// The base of the elementwise operators, whose inputs broadcast.

#ifndef RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ELEMENTWISE_H_
#define RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ELEMENTWISE_H_

#include <array>
#include <initializer_list>

#include "engine/framework/define.h"

namespace ragtime::ops {

class Elementwise : public Operator {
 public:
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override;
  std::optional<int> RowRank(ValueInfos in) const override;

 protected:
  // `count` consecutive elements of the output, and as many consecutive ones of each operand.
  struct Stretch {
    template <typename T>
    const T* operand(int i) const {
      return static_cast<const T*>(operands[i]);
    }
    template <typename T>
    T* results() const {
      return static_cast<T*>(output);
    }

    std::array<const void*, Walk::kMaxOperands> operands;
    void* output;
    int64_t count;
  };

  // Visits the whole output, in parallel. An operand that broadcasts is spread out in the cache
  // first, so one dense loop serves every pattern of shapes. `cost` is that of one element.
  static void ForEachStretch(OpContext& context, std::initializer_list<const Tensor*> operands,
                             absl::FunctionRef<void(const Stretch&)> visit, int64_t cost = 1);

  // Visits the output's positions, in parallel, with offsets into up to three operands.
  static void ForEachRun(OpContext& context, std::initializer_list<const Tensor*> operands,
                         Walk::Visitor visit);

  // output = function(a, b), where `a` may be the output itself.
  template <typename A, typename B, typename Function>
  static void Zip(OpContext& context, const Tensor& a, const Tensor& b, const Function& function) {
    ForEachStretch(context, {&a, &b}, [&](const Stretch& stretch) {
      const A* x = stretch.operand<A>(0);
      const B* y = stretch.operand<B>(1);
      auto* to = stretch.results<std::invoke_result_t<Function, A, B>>();
      const int64_t count = stretch.count;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) to[i] = function(x[i], y[i]);
    });
  }

  // output = function(input 0)
  template <typename T, typename Function>
  static void Map(OpContext& context, const Function& function) {
    ForEachStretch(context, {&context.input(0)}, [&](const Stretch& stretch) {
      const T* from = stretch.operand<T>(0);
      auto* to = stretch.results<std::invoke_result_t<Function, T>>();
      const int64_t count = stretch.count;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) to[i] = function(from[i]);
    });
  }

  // Does what Zip does, on the symbolic values of two small tensors.
  static std::vector<Dim> ZipSymbolicValues(
      ValueInfos in, Ints shape, absl::FunctionRef<Dim(const Dim&, const Dim&)> function);
};

// GCC vectorises no loop that loads a bool, so loops read its byte.
template <typename T>
using Loadable = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ELEMENTWISE_H_
