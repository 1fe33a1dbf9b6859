// The gradients of the matrix multiplications.

#include <numeric>

#include "engine/gradients/backward.h"

namespace ragtime::gradients {
namespace {

ValueId SwapLastAxes(Backward& b, ValueId value) {
  Shape order(std::max(b.RankOf(value), 2));
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.rbegin()[0], order.rbegin()[1]);
  return b.Transpose(value, order);
}

// Whether the operand has all the batch axes of the product, so that no sum is needed.
bool HasWholeBatch(const ValueInfo& operand, const ValueInfo& product) {
  return operand.rank() == product.rank() && operand.rank() >= 2 &&
         std::equal(operand.shape.begin(), operand.shape.end() - 2, product.shape.begin());
}

// A vector is a matrix of one row on the left, and of one column on the right.
void MatMul(Backward& b) {
  const Shape row = b.RankOf(b.x(0)) == 1 ? Shape{-2} : Shape();
  const Shape column = b.RankOf(b.x(1)) == 1 ? Shape{-1} : Shape();
  const ValueId operands[] = {b.Unsqueeze(b.x(0), row), b.Unsqueeze(b.x(1), column)};
  const ValueId dy = b.Unsqueeze(b.Unsqueeze(b.dy(), column), row);
  const bool has_vector = !row.empty() || !column.empty();
  for (const size_t i : {0, 1}) {
    if (!b.wants(i)) continue;
    const ValueId other = SwapLastAxes(b, operands[1 - i]);
    ValueId gradient = i == 0 ? b("MatMul", {dy, other}) : b("MatMul", {other, dy});
    if (has_vector || !HasWholeBatch(b.info(operands[i]), b.info(b.y())))
      gradient = b.SumTo(gradient, operands[i], gradient);
    b.Give(i, has_vector ? b.ReshapeLike(gradient, b.x(i)).id : gradient);
  }
}

void Gemm(Backward& b) {
  const bool turns_a = b.node().Get<int64_t>("transA", 0) != 0;
  const bool turns_b = b.node().Get<int64_t>("transB", 0) != 0;
  const auto product = [&](ValueId left, bool turns_left, ValueId right, bool turns_right) {
    return b("Gemm", {left, right},
             {{"alpha", b.node().Get("alpha", 1.0F)},
              {"transA", int64_t{turns_left}},
              {"transB", int64_t{turns_right}}});
  };
  if (b.wants(0)) {
    b.Give(0, turns_a ? product(b.x(1), turns_b, b.dy(), true)
                      : product(b.dy(), false, b.x(1), !turns_b));
  }
  if (b.wants(1)) {
    b.Give(1, turns_b ? product(b.dy(), true, b.x(0), turns_a)
                      : product(b.x(0), !turns_a, b.dy(), false));
  }
  if (b.wants(2)) b.GiveSummed(2, b.dy() * b.node().Get("beta", 1.0F));
}

constexpr GradientRule kProductRules[] = {{"Gemm", Gemm}, {"MatMul", MatMul}};

}  // namespace
}  // namespace ragtime::gradients

constexpr ragtime::GradientRules ragtime::kProductGradients = gradients::kProductRules;
