#ifndef RAGTIME_ENGINE_PASSES_MATCHER_H_
#define RAGTIME_ENGINE_PASSES_MATCHER_H_

#include <optional>
#include <string_view>
#include <vector>

#include "engine/graph/graph.h"

namespace ragtime {

// Answers the questions that patterns are made of. It stays valid while nodes are changed in place,
// though it goes on counting the readers that they had.
class Matcher {
 public:
  explicit Matcher(const Graph& graph);

  // The node whose first output is `value`, or null.
  const Node* Producer(ValueId value) const;
  bool IsReadOnce(ValueId value) const { return readers_[value] == 1; }
  // The node of kind `op` whose first output is `value`, or null.
  const Node* Producer(ValueId value, std::string_view op) const;
  // The same, if the value is read only once, so that absorbing the node removes it.
  const Node* SoleProducer(ValueId value, std::string_view op) const;

  // Whether `value` is an FP32 constant of one element that is about `expected`.
  bool Is(ValueId value, double expected) const;

  // Input `i` of a node of two inputs, if it is such a constant and broadcasts to no effect.
  std::optional<double> ScalarInput(const Node& node, int i) const;

  struct Scaled {
    ValueId value;
    double scale = 1;
  };
  // Looks through multiplications and divisions by scalars, as far as they are read only once.
  Scaled Unscale(ValueId value) const;

  // `scale` times all of `values`.
  struct Factors {
    std::vector<ValueId> values;
    double scale = 1;
  };
  // What a Mul, Div or Pow multiplies together, looking through more of them in the same way.
  Factors FactorsOf(const Node& node) const;
  Factors FactorsOf(ValueId value) const;

 private:
  const Graph& graph_;
  std::vector<const Node*> producers_;
  std::vector<int> readers_;
};

// Elementwise operators. The first kind's other inputs are scalars.
inline constexpr std::string_view kOfFirstInput =
    "Abs Cast Ceil Celu Clip Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg "
    "Not Reciprocal Relu Round Selu Sigmoid Sign Softplus Softsign Sqrt Swish Tanh";
inline constexpr std::string_view kBroadcasting =
    "Add Div Greater GreaterOrEqual Less LessOrEqual Max Min Mul PRelu Pow Sub Where";

// Whether `info` is a constant with an element for each column of `sums`, or with `one_will_do` for
// all, and does not widen them.
bool IsPerColumn(const ValueInfo& info, const ValueInfo& sums, bool one_will_do = false);

// Equal as far as exporters' rounding of constants allows.
bool IsAbout(double value, double expected);

// Makes `node` another operator, with the same output.
void Replace(Node& node, std::string op, std::vector<ValueId> inputs, Attributes attributes = {});

// Puts Transposes around the nodes at these places, which have become NHWC convolutions.
// The places are in order.
void WrapInTransposes(Graph& graph, const std::vector<size_t>& places);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_PASSES_MATCHER_H_
