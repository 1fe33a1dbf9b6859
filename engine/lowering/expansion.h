#ifndef RAGTIME_ENGINE_LOWERING_EXPANSION_H_
#define RAGTIME_ENGINE_LOWERING_EXPANSION_H_

#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/operators/node_reader.h"
#include "engine/passes/validate.h"

namespace ragtime {

// Writes the nodes that stand for one node of a file, as an expression:
//   e.Output(e("Mul", {e.input(0), e("Sigmoid", {e.input(0)})}));
// Each is validated at once, so its facts can guide the rest. After an error, which is kept, values
// are kNoValue.
class Expansion {
 public:
  static constexpr int64_t kOpset = 21;

  // Appends to the graph's nodes.
  Expansion(Graph& graph, Validator& validator, const Node& node, kernels::Isa isa)
      : graph_(graph), validator_(validator), node_(node), reader_(graph, node, isa) {}

  const Node& node() const { return node_; }
  NodeReader& reader() { return reader_; }
  ValueId input(size_t i) const { return node_.input(i); }
  Fact fact(ValueId id) const { return id == kNoValue ? Fact() : graph_.fact(id); }
  // Fails if it is unknown.
  int RankOf(ValueId id);
  // The node's attributes but these, for another node to check.
  Attributes AttributesBut(std::initializer_list<std::string_view> names);

  ValueId operator()(std::string op, std::vector<ValueId> inputs, Attributes attributes = {});
  // `node` gets its name, its outputs, and unless it has one, its opset.
  std::vector<ValueId> Add(Node node, size_t outputs);
  ValueId Constant(Tensor tensor) { return graph_.AddConstant(node_.name, std::move(tensor)); }
  ValueId Scalar(float value) { return Constant(Tensor::Of<float>({}, {value})); }
  ValueId List(const Shape& values) {
    return Constant(Tensor::Of<int64_t>({std::ssize(values)}, values));
  }
  ValueId Cast(ValueId value, DType to) {
    return (*this)("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
  }
  // A fused convolution, between the Transposes that give it its channels last.
  ValueId Convolve(std::string op, std::vector<ValueId> inputs, Attributes attributes);

  void Output(ValueId value, size_t output = 0);
  absl::Status Finish() const { return status_.ok() ? reader_.Finish() : status_; }

 private:
  void Append(Node node);

  Graph& graph_;
  Validator& validator_;
  const Node& node_;
  NodeReader reader_;
  absl::Status status_;
};

// An operator that has no kernel of its own.
struct Lowering {
  std::string_view op;
  void (*expand)(Expansion&);
  size_t least_inputs;  // That must be present.
  size_t most_inputs;
  size_t most_outputs = 1;
};

absl::Span<const Lowering> QuantizedLowerings();
absl::Span<const Lowering> BinaryLowerings();

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_EXPANSION_H_
