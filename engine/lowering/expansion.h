#ifndef RAGTIME_ENGINE_LOWERING_EXPANSION_H_
#define RAGTIME_ENGINE_LOWERING_EXPANSION_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/framework/deferred.h"
#include "engine/framework/node_reader.h"
#include "engine/graph/graph.h"
#include "engine/tensor/strings.h"

namespace ragtime {

struct Containers;

// Builds the nodes that replace one node of a file. They are written as an expression:
//   e.Output(e("Mul", {e.input(0), e("Sigmoid", {e.input(0)})}));
// Each new node is lowered and validated at once, so the rest of the expansion can look at its
// types and shapes. The first error is kept for Finish. After it, nothing more is added, and each
// new node's output is kNoValue.
class Expansion {
 public:
  static constexpr int64_t kOpset = 21;

  // What the expansion of a file's node may draw on. Those that passes make have no need of it.
  struct File {
    const WeightBudget& budget;
    Containers& containers;
    absl::FunctionRef<absl::Status(Node)> lower;  // It takes a node of the file.
  };

  Expansion(Graph& graph, const Node& node, kernels::Isa isa,
            absl::FunctionRef<absl::Status(Node)> emit, const File* file = nullptr)
      : graph_(graph), node_(node), reader_(graph, node, isa), emit_(emit), file_(file) {}

  const Node& node() const { return node_; }
  NodeReader& reader() { return reader_; }
  ValueId input(size_t i) const { return node_.input(i); }
  bool has_input(size_t i) const { return input(i) != kNoValue; }
  ValueInfo info(ValueId id) const { return id == kNoValue ? ValueInfo() : graph_.info(id); }
  // These two record an error and return 0 if the rank is unknown, or if the axis is out of range.
  int RankOf(ValueId id);
  int AxisOf(ValueId id, int64_t axis);
  // Returns the node's attributes except `names`, to be passed to a new node, which checks them.
  Attributes AttributesBut(std::initializer_list<std::string_view> names);
  void Fail(const absl::Status& status) { status_.Update(status); }
  // Unlike Finish, this does not mind attributes that nothing has read.
  const absl::Status& status() const { return status_; }

  // Adds a node with one output, and returns that output.
  ValueId operator()(std::string op, std::vector<ValueId> inputs, Attributes attributes = {});
  // Adds a node with any number of outputs. This fills in its name, its outputs and a missing
  // opset.
  std::vector<ValueId> Add(Node node, size_t outputs);

  ValueId Constant(Tensor tensor) {
    return tensor.present() ? graph_.AddConstant(node_.name, std::move(tensor)) : kNoValue;
  }
  ValueId Scalar(float value) { return Constant(Tensor::Of<float>({}, {value})); }
  ValueId Int(int64_t value) { return Constant(Tensor::Of<int64_t>({}, {value})); }
  ValueId List(const Shape& values) {
    return Constant(Tensor::Of<int64_t>({std::ssize(values)}, values));
  }
  // These three make tensors that are charged to the weights' budget. They are absent on an error.
  Tensor Zeros(DType dtype, const Shape& shape);
  Tensor Strings(Shape shape, StringSource source);
  template <typename T>
  Tensor Copy(absl::Span<const T> values) {
    Tensor copy = Zeros(kDTypeOf<T>, {std::ssize(values)});
    if (copy.present()) std::ranges::copy(values, copy.mutable_data<T>());
    return copy;
  }
  // Returns a constant with its data, in the type that the file has. It is absent if the value is
  // no constant.
  Tensor StoredConstant(ValueId id);
  // Returns a scalar constant of the same type as `like`.
  ValueId Like(double value, ValueId like);

  ValueId Cast(ValueId value, DType to) {
    return (*this)("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
  }
  ValueId Transpose(ValueId value, const Shape& order);
  ValueId Unsqueeze(ValueId value, const Shape& axes) {
    return axes.empty() ? value : (*this)("Unsqueeze", {value, List(axes)});
  }
  ValueId Reshape(ValueId value, const Shape& shape) {
    return (*this)("Reshape", {value, List(shape)});
  }
  ValueId Slice(ValueId value, int64_t axis, int64_t begin, int64_t end = kMaxElements,
                int64_t step = 1);
  ValueId Concat(std::vector<ValueId> values, int64_t axis = 0) {
    return (*this)("Concat", std::move(values), {{"axis", axis}});
  }
  // Returns value + addend, or just `value` if `addend` is kNoValue.
  ValueId Plus(ValueId value, ValueId addend) {
    return addend == kNoValue ? value : (*this)("Add", {value, addend});
  }
  // Returns the size of an axis, as a list of one element.
  ValueId Size(ValueId value, int64_t axis);
  // Returns the integers from 0 to count - 1, with `trailing` more axes of size 1 for broadcasting.
  // `count` must have one element.
  ValueId Iota(ValueId count, int trailing = 0);
  // Adds a fused convolution, between a Transpose to NHWC and one back to NCHW.
  ValueId Convolve(std::string op, std::vector<ValueId> inputs, Attributes attributes);

  // Lowers a subgraph in place, and returns its outputs. `inputs` ends with its captures.
  std::vector<ValueId> Inline(const Graph& inner, absl::Span<const ValueId> inputs);
  const WeightBudget& budget() const { return file_->budget; }
  Containers& containers() { return file_->containers; }

  // Makes `value` an output of the original node. It does nothing if the node lacks that output.
  void Output(ValueId value, size_t output = 0);
  absl::Status Finish() const;

 private:
  void Append(Node node);
  Tensor OrFail(absl::StatusOr<Tensor> tensor);

  Graph& graph_;
  const Node& node_;
  NodeReader reader_;
  const absl::FunctionRef<absl::Status(Node)> emit_;
  const File* const file_;
  absl::Status status_;
  std::map<ValueId, std::pair<ValueId, Shape>> transposes_;
};

// Describes an operator that has no kernel of its own. Each family's file has a table of these.
struct Lowering {
  std::string_view op;
  void (*expand)(Expansion&);
  size_t least_inputs;  // This many inputs at the start must be present.
  size_t most_inputs = least_inputs;
  size_t most_outputs = 1;
  // If this is set, the operator has a kernel too, and only the nodes that pass are expanded.
  bool (*applies)(const Graph&, const Node&) = nullptr;
};

using Lowerings = absl::Span<const Lowering>;
extern const Lowerings kAttentionLowerings, kBinaryLowerings, kBlockWeightLowerings,
    kContainerLowerings, kDecoderLowerings, kEinsumLowerings, kFeatureLowerings,
    kFusedProductLowerings, kGatedLowerings, kImageLowerings, kIndexingLowerings,
    kLinearModelLowerings, kNgramLowerings, kQuantizedLowerings, kRandomLowerings, kScanLowerings,
    kSignalLowerings, kSpecialCaseLowerings, kStatisticLowerings, kTransformerLowerings,
    kTreeLowerings;

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_EXPANSION_H_
