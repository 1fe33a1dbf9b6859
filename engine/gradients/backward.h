// What a rule of differentiation works with.

#ifndef RAGTIME_ENGINE_GRADIENTS_BACKWARD_H_
#define RAGTIME_ENGINE_GRADIENTS_BACKWARD_H_

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "engine/gradients/size_sources.h"
#include "engine/lowering/expansion.h"

namespace ragtime {

class Backward;

// A value on which arithmetic adds nodes, so that a rule reads as its formula: dy * (1 - y * y)
struct Term {
  operator ValueId() const { return id; }  // NOLINT(google-explicit-constructor)

  Backward* backward;
  ValueId id;
};

// Builds the nodes that take the gradients of one forward node's outputs to those of its inputs. A
// gradient has the shape of its value. The gradient of an FP16 or BF16 value is FP32.
class Backward : public Expansion {
 public:
  using Emit = absl::FunctionRef<absl::Status(Node)>;

  // `of_outputs` has kNoValue for an output on which nothing depends. `varies` tells for each input
  // whether it depends on a variable.
  Backward(Graph& graph, const Node& forward, kernels::Isa isa, Emit emit, const SizeSources& sizes,
           std::vector<ValueId> of_outputs, std::vector<bool> varies);

  Term x(size_t i = 0) { return {this, input(i)}; }
  Term y(size_t i = 0) { return {this, node().outputs[i]}; }
  Term dy(size_t i = 0) { return {this, i < of_outputs_.size() ? of_outputs_[i] : kNoValue}; }
  bool wants(size_t i) const { return i < varies_.size() && varies_[i]; }
  const Graph& graph() const { return graph_; }

  // Sets the gradient of an input. A node is refused if its rule gives none to a floating-point
  // input that wants one.
  void Give(size_t input, ValueId gradient) { of_inputs_[input] = gradient; }
  // Does the same for a gradient in the shape of output 0, to which the input was broadcast.
  void GiveSummed(size_t i, ValueId gradient) { Give(i, SumTo(gradient, input(i), y())); }
  const std::vector<ValueId>& of_inputs() const { return of_inputs_; }

  // Adds a node with one output.
  Term Apply(std::string op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    return {this, (*this)(std::move(op), std::move(inputs), std::move(attributes))};
  }
  Term Number(double value, ValueId like) { return {this, Like(value, like)}; }
  // Returns `value` where the condition holds, and zero elsewhere.
  Term Keep(ValueId condition, ValueId value) {
    return Apply("Where", {condition, value, Like(0, value)});
  }

  // These return INT64 lists. They read no value whose sizes are known at load.
  Term SizeOf(ValueId value, int axis);
  Term ShapeOf(ValueId value);

  Term ZerosLike(ValueId value);
  Term ReshapeTo(ValueId value, ValueId shape) {
    return Apply("Reshape", {value, shape}, {{"allowzero", int64_t{1}}});
  }
  Term ReshapeLike(ValueId value, ValueId like) { return ReshapeTo(value, ShapeOf(like)); }
  // `gradient` has the shape of `whole`, to which `part` was broadcast.
  Term SumTo(ValueId gradient, ValueId part, ValueId whole);
  // Returns the row-major position of each element, in the shape of the value.
  Term PositionsIn(ValueId value);

  // Returns the list that the node has as an attribute or as an input. It is empty if the node has
  // neither, and nullopt if it is not known at load.
  std::optional<Shape> StaticList(const char* attribute, size_t input) const;

  // Has the forward node become another operator with `count` outputs, and returns those.
  std::vector<ValueId> ExtendForward(std::string op, size_t count);
  void set_update_forward(std::function<absl::Status(Node)> update) { update_ = std::move(update); }

 private:
  Graph& graph_;
  const SizeSources& sizes_;
  const std::vector<ValueId> of_outputs_;
  const std::vector<bool> varies_;
  std::vector<ValueId> of_inputs_;
  std::function<absl::Status(Node)> update_;
};

template <typename A, typename B>
concept HasTerm = (std::is_same_v<A, Term> &&
                   (std::is_same_v<B, Term> || std::is_arithmetic_v<B>)) ||
                  (std::is_arithmetic_v<A> && std::is_same_v<B, Term>);

// A number takes the type of the other operand.
template <typename A, typename B>
Term Combine(const char* op, A a, B b) {
  if constexpr (std::is_arithmetic_v<A>) {
    return Combine(op, b.backward->Number(a, b), b);
  } else if constexpr (std::is_arithmetic_v<B>) {
    return Combine(op, a, a.backward->Number(b, a));
  } else {
    return a.backward->Apply(op, {a, b});
  }
}

// clang-format off
template <typename A, typename B> requires HasTerm<A, B>
Term operator+(A a, B b) { return Combine("Add", a, b); }
template <typename A, typename B> requires HasTerm<A, B>
Term operator-(A a, B b) { return Combine("Sub", a, b); }
template <typename A, typename B> requires HasTerm<A, B>
Term operator*(A a, B b) { return Combine("Mul", a, b); }
template <typename A, typename B> requires HasTerm<A, B>
Term operator/(A a, B b) { return Combine("Div", a, b); }
template <typename A, typename B> requires HasTerm<A, B>
Term operator>(A a, B b) { return Combine("Greater", a, b); }
template <typename A, typename B> requires HasTerm<A, B>
Term operator<(A a, B b) { return Combine("Less", a, b); }
// clang-format on
inline Term operator-(Term a) { return a.backward->Apply("Neg", {a}); }

// Each family of operators has a table of these, in a file of engine/gradients/rules.
struct GradientRule {
  std::string_view ops;  // They are separated by spaces.
  void (*apply)(Backward&);
};

using GradientRules = absl::Span<const GradientRule>;
extern const GradientRules kArithmeticGradients, kConvolutionGradients, kFunctionGradients,
    kIndexingGradients, kNormGradients, kProductGradients, kRecurrentGradients, kReductionGradients,
    kShapeGradients;

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GRADIENTS_BACKWARD_H_
