// The base of the elementwise operators, whose inputs broadcast.

#ifndef RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ELEMENTWISE_H_
#define RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ELEMENTWISE_H_

#include <initializer_list>

#include "engine/framework/define.h"

namespace ragtime::ops {

class Elementwise : public Operator {
 public:
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override;
  std::optional<int> RowRank(ValueInfos in) const override;

 protected:
  // Visits the output's positions, in parallel, with offsets into up to three operands.
  static void ForEachRun(OpContext& context, std::initializer_list<const Tensor*> operands,
                         Walk::Visitor visit);

  // output = function(a, b), where `a` may be the output itself.
  template <typename A, typename B, typename Function>
  static void Zip(OpContext& context, const Tensor& a, const Tensor& b, const Function& function) {
    using Result = std::invoke_result_t<Function, A, B>;
    ForEachRun(context, {&a, &b}, [&](const Walk::Run& run) {
      const A* x = a.data<A>() + run.offsets[0];
      const B* y = b.data<B>() + run.offsets[1];
      Result* to = context.output().mutable_data<Result>() + run.position;
      const auto [x_step, y_step, unused] = run.steps;
      for (int64_t i = 0, n = run.count; i < n; ++i) to[i] = function(x[i * x_step], y[i * y_step]);
    });
  }

  // output = function(input 0)
  template <typename T, typename Function>
  static void Map(OpContext& context, const Function& function) {
    const T* from = context.input(0).data<T>();
    auto* to = context.output().mutable_data<std::invoke_result_t<Function, T>>();
    context.parallel().For(context.output().size(), 2, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) to[i] = function(from[i]);
    });
  }

  // Does what Zip does, on the symbolic values of two small tensors.
  static std::vector<Dim> ZipSymbolicValues(
      ValueInfos in, Ints shape, absl::FunctionRef<Dim(const Dim&, const Dim&)> function);
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ELEMENTWISE_H_
