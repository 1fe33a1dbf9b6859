#ifndef RAGTIME_ENGINE_PASSES_MATCHER_H_
#define RAGTIME_ENGINE_PASSES_MATCHER_H_

#include <optional>
#include <string_view>
#include <vector>

#include "engine/graph/graph.h"

namespace ragtime {

// Answers the questions about a graph that pattern matching needs. It stays valid while nodes are
// changed in place, but it goes on counting the readers that each value had at first.
class Matcher {
 public:
  explicit Matcher(const Graph& graph);

  // The node whose first output is `value`, or null.
  const Node* Producer(ValueId value) const;
  bool IsReadOnce(ValueId value) const { return readers_[value] == 1; }
  // The node of kind `op` whose first output is `value`, or null.
  const Node* Producer(ValueId value, std::string_view op) const;
  // Returns that node only if the value has one reader, so that absorbing the node removes it.
  const Node* SoleProducer(ValueId value, std::string_view op) const;

  // Whether `value` is an FP32 constant of one element that is about `expected`.
  bool Is(ValueId value, double expected) const;

  // Returns the value of input `i` of a node of two inputs, if it is such a constant and does not
  // raise the result's rank.
  std::optional<double> ScalarInput(const Node& node, int i) const;

  struct Scaled {
    ValueId value;
    double scale = 1;
  };
  // Looks through multiplications and divisions by scalars, as far as they are read only once.
  Scaled Unscale(ValueId value) const;

  // The product of `scale` and all of `values`.
  struct Factors {
    std::vector<ValueId> values;
    double scale = 1;
  };
  // Returns the factors of a Mul, Div or Pow. It looks through further such nodes that have one
  // reader.
  Factors FactorsOf(const Node& node) const;
  Factors FactorsOf(ValueId value) const;

 private:
  const Graph& graph_;
  std::vector<const Node*> producers_;
  std::vector<int> readers_;
};

// Two lists of elementwise operators. Those in the first map input 0, and any other inputs are
// scalars. Those in the second broadcast their inputs.
inline constexpr std::string_view kOfFirstInput =
    "Abs Cast Ceil Celu Clip Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg "
    "Not Reciprocal Relu Round Selu Sigmoid Sign Softplus Softsign Sqrt Swish Tanh";
inline constexpr std::string_view kBroadcasting =
    "Add Div Greater GreaterOrEqual Less LessOrEqual Max Min Mul PRelu Pow Sub Where";

// Whether `info` is a constant with one element for each column of `sums`, and does not broadcast
// `sums` to a larger shape. With `allow_scalar`, it may also have a single element.
bool IsPerColumn(const ValueInfo& info, const ValueInfo& sums, bool allow_scalar = false);

// Whether two numbers are equal, allowing for how exporters round their constants.
bool IsAbout(double value, double expected);

// Makes `node` another operator, with the same output.
void Replace(Node& node, std::string op, std::vector<ValueId> inputs, Attributes attributes = {});

// Puts Transposes around the nodes at these indices, which have become NHWC convolutions. The
// indices must be in ascending order.
void WrapInTransposes(Graph& graph, const std::vector<size_t>& places);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_PASSES_MATCHER_H_
