// Comparisons, And, Or, Xor and Where.

#include <functional>

#include "engine/operators/elementwise/elementwise.h"
#include "engine/tensor/blocks.h"

namespace ragtime::ops {
namespace {

template <typename Function, TypeSet kTypes>
class Predicate : public Elementwise {
 public:
  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kBool; }

  absl::Status Compute(OpContext& context) const override {
    Dispatch<kTypes>(context.input(0).dtype(), [&]<typename T>(T) {
      using Operand = Loadable<T>;
      Zip<Operand, Operand>(context, context.input(0), context.input(1),
                            [](Operand a, Operand b) -> uint8_t { return Function()(a, b); });
    });
    return absl::OkStatus();
  }

  // Exported models test whether a dimension is -1, and a dimension is never negative.
  std::vector<Dim> SymbolicValues(ValueInfos in, Ints shape) const override {
    return ZipSymbolicValues(in, shape, [](const Dim& a, const Dim& b) -> Dim {
      if (a.is_number() && b.is_number()) return Function()(a.number(), b.number());
      if (a.is_size() && b.is_number() && b.number() < 0) return Function()(0, b.number());
      return Dim::Unknown(a.sources() | b.sources());
    });
  }
};

}  // namespace

class Equal : public Predicate<std::equal_to<>, kComputable> {};
class Less : public Predicate<std::less<>, kNumbers> {};
class LessOrEqual : public Predicate<std::less_equal<>, kNumbers> {};
class Greater : public Predicate<std::greater<>, kNumbers> {};
class GreaterOrEqual : public Predicate<std::greater_equal<>, kNumbers> {};
class And : public Predicate<std::logical_and<>, kBools> {};
class Or : public Predicate<std::logical_or<>, kBools> {};
class Xor : public Predicate<std::not_equal_to<>, kBools> {};

class Where : public Elementwise {
  DType OutputType(ValueInfos in, int /*output*/) const override { return in[1].dtype; }
  bool ForwardsElements(int input) const override { return input > 0; }

  absl::Status Compute(OpContext& context) const override {
    DispatchOnSize(ElementBytes(context.output().dtype()), [&]<typename T>(T) {
      ForEachStretch(context, {&context.input(0), &context.input(1), &context.input(2)}, Choose<T>);
    });
    return absl::OkStatus();
  }

  template <typename T>
  static void Choose(const Stretch& stretch) {
    const auto* conditions = stretch.operand<uint8_t>(0);
    const T* yes = stretch.operand<T>(1);
    const T* no = stretch.operand<T>(2);
    T* to = stretch.results<T>();
    const int64_t count = stretch.count;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const T if_true = yes[i], if_false = no[i];  // With both loaded, the choice needs no branch.
      to[i] = conditions[i] != 0 ? if_true : if_false;
    }
  }
};

std::unique_ptr<Operator> MakeEqual(NodeReader& node) { return Make<Equal>(node); }
std::unique_ptr<Operator> MakeLess(NodeReader& node) { return Make<Less>(node); }
std::unique_ptr<Operator> MakeLessOrEqual(NodeReader& node) { return Make<LessOrEqual>(node); }
std::unique_ptr<Operator> MakeGreater(NodeReader& node) { return Make<Greater>(node); }
std::unique_ptr<Operator> MakeGreaterOrEqual(NodeReader& node) {
  return Make<GreaterOrEqual>(node);
}
std::unique_ptr<Operator> MakeAnd(NodeReader& node) { return Make<And>(node); }
std::unique_ptr<Operator> MakeOr(NodeReader& node) { return Make<Or>(node); }
std::unique_ptr<Operator> MakeXor(NodeReader& node) { return Make<Xor>(node); }
std::unique_ptr<Operator> MakeWhere(NodeReader& node) { return Make<Where>(node); }

}  // namespace ragtime::ops
