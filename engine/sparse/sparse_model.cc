#include "engine/sparse/sparse_model.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/status.h"
#include "engine/framework/axes.h"
#include "engine/lowering/expansion.h"
#include "engine/operators/recurrent/directions.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"
#include "engine/sparse/nodes.h"

namespace ragtime {
namespace {

// Whether each row of a node's output is a row of its input 0, in the same last axis.
bool KeepsRows(const Node& node, const ValueInfo& from, const ValueInfo& to) {
  if (from.rank() == 0 || to.rank() == 0 || from.shape.back() != to.shape.back()) return false;
  const int last = from.rank() - 1;
  if (node.op == "Transpose")
    return TransposeOrder(node.Get("perm", Shape()), from.rank())[last] == last;
  if (node.op == "Gather")
    return ResolveAxis(node.Get<int64_t>("axis", 0), from.rank()).value_or(last) != last;
  if (node.IsOneOf("ai.ragtime.ToSequence ai.ragtime.ToSequenceLike")) return from.rank() > 2;
  return node.IsOneOf("Flatten Identity Reshape Squeeze Unsqueeze ragtime.Upload");
}

bool ReachesWeights(const Plan& plan, ValueId input) {
  std::set<ValueId> rows = {input};
  for (const Plan::Step& step : plan.steps()) {
    if (step.inputs.empty() || !rows.contains(step.inputs[0])) continue;
    const Node node = {.op = step.op, .attributes = step.attributes};
    if (node.IsOneOf("ragtime.BfloatLinear ragtime.Linear ragtime.RowQuantizedLinear")) return true;
    if (node.IsOneOf("GRU LSTM RNN") && step.batch_mode == BatchMode::kBatched) return true;
    if (KeepsRows(node, plan.info(step.inputs[0]), plan.info(step.outputs[0])))
      rows.insert(step.outputs[0]);
  }
  return false;
}

// A value of the dense graph, in its sparse form.
struct SparseValue {
  ValueId bounds;
  ValueId columns;
  ValueId values;
  int64_t width;
};

// Each sparse value is also made dense under its old id. That node is dead unless something needs
// it.
class SparseRewriter {
 public:
  SparseRewriter(Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  void AddInput(int input, Signature& signature) {
    const ValueId dense = graph_.inputs[input].value;
    ValueInfo info = graph_.info(dense);
    const int64_t width = std::exchange(info.shape.back(), 2).number();
    info.dtype = DType::kInt32;
    const ValueId bounds = graph_.inputs[input].value = graph_.AddValue(graph_.values[dense].name);
    graph_.values[bounds].info = info;
    signature.inputs[input].dtype = DType::kInt32;
    signature.inputs[input].shape.back() = 2;

    const auto add_list = [&](DType dtype) {
      const ValueId id = graph_.AddValue("");
      graph_.values[id].info = {.dtype = dtype, .shape = {Dim::Unknown()}};
      graph_.inputs.push_back({id});
      signature.inputs.push_back(
          {.dtype = dtype, .shape = {TensorSpec::kDynamic}, .counts_as_rows = false});
      return id;
    };
    const ValueId columns = add_list(DType::kInt32);
    sparse_[dense] = {bounds, columns, add_list(DType::kFloat32), width};
  }

  absl::Status Run() {
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    Validator validator(graph_, target_);
    const auto emit = [&](Node node) {
      graph_.nodes.push_back(std::move(node));
      return validator.Visit(graph_.nodes.back()).status();
    };
    for (const auto& [dense, sparse] : sparse_) RAGTIME_RETURN_IF_ERROR(emit(Densify(dense)));
    for (Node& node : nodes) {
      Expansion e(graph_, node, target_.isa, emit);
      if (!Rewrite(e, node)) RAGTIME_RETURN_IF_ERROR(emit(node));
      if (sparse_.contains(node.outputs[0]))
        RAGTIME_RETURN_IF_ERROR(emit(Densify(node.outputs[0])));
      RAGTIME_RETURN_IF_ERROR(Within(node.Label(), e.status()));
    }
    DropIdentities(graph_);
    DropDead(graph_);
    return Validate(graph_, target_);
  }

 private:
  Node Densify(ValueId dense) const {
    const SparseValue& sparse = sparse_.at(dense);
    return {.op = ops::kDensify,
            .name = graph_.values[dense].name,
            .inputs = {sparse.bounds, sparse.columns, sparse.values},
            .outputs = {dense},
            .attributes = {{"width", sparse.width}}};
  }

  // Returns whether it has replaced the node. Otherwise it may still have changed it.
  bool Rewrite(Expansion& e, Node& node) {
    if (node.op == "ai.ragtime.ToSequenceLike" && sparse_.contains(node.inputs[1]) &&
        e.info(node.inputs[1]).rank() > 2)
      node.inputs[1] = sparse_[node.inputs[1]].bounds;
    const auto found = sparse_.find(node.input(0));
    if (found == sparse_.end()) return false;
    SparseValue x = found->second;

    if (node.op == ops::kLinear) {
      MakeSparseLinear(x, node);
    } else if (node.IsOneOf("GRU LSTM RNN")) {
      ProjectInput(e, x, node);
    } else if (node.op == "Shape") {
      const ValueId sizes =
          e.Concat({e.Slice(e("Shape", {x.bounds}), 0, 0, -1), e.List({x.width})});
      e.Output(e.Slice(sizes, 0, node.Get<int64_t>("start", 0), node.Get("end", kMaxElements)));
      return true;
    } else if (KeepsRows(node, e.info(node.inputs[0]), e.info(node.outputs[0]))) {
      Node copy = {node.op, node.opset, node.name, node.inputs, {}, node.attributes};
      copy.inputs[0] = x.bounds;
      if (node.op == "Reshape") {
        const ValueId leading = e.Slice(e.Cast(node.inputs[1], DType::kInt64), 0, 0, -1);
        copy.inputs[1] = e.Concat({leading, e.List({2})});
      }
      x.bounds = e.Add(std::move(copy), 1)[0];
      if (e.status().ok()) sparse_[node.outputs[0]] = x;
      return true;
    }
    return false;
  }

  static void MakeSparseLinear(const SparseValue& x, Node& node) {
    node.op = ops::kSparseLinear;
    node.inputs[ops::kX] = x.bounds;
    node.inputs.resize(ops::kProductInputCount, kNoValue);
    node.inputs.insert(node.inputs.end(), {x.columns, x.values});
  }

  // Takes the product with W, and the input biases, out of a recurrent operator.
  void ProjectInput(Expansion& e, const SparseValue& x, Node& node) {
    enum Input { kX, kW, kR, kB };
    const ValueInfo weights = e.info(node.input(kW)), biases = e.info(node.input(kB));
    if (!weights.is_constant() || (biases.present() && !biases.is_constant())) return;
    const Shape shape = weights.tensor->shape();
    Node product = {
        .inputs = {kNoValue, e.Constant(weights.tensor->Reshaped({shape[0] * shape[1], shape[2]}))},
        .attributes = {{"transposed", int64_t{1}}}};
    if (biases.present()) {
      std::vector<float> own;
      for (int64_t direction = 0; direction < shape[0]; ++direction)
        std::copy_n(biases.tensor->Row(direction).data<float>(), shape[1], std::back_inserter(own));
      product.inputs.push_back(e.Constant(Tensor::Of<float>({std::ssize(own)}, own)));
    }
    MakeSparseLinear(x, product);
    node.inputs[kX] = e.Add(std::move(product), 1)[0];
    node.inputs[kW] = e.Constant(Tensor::Of<float>({shape[0], shape[1], 0}, {}));
    node.attributes[ops::kProjectedInput] = int64_t{1};
  }

  Graph& graph_;
  const Target& target_;
  std::map<ValueId, SparseValue> sparse_;
};

}  // namespace

std::vector<int> InputsWorthKeepingSparse(const Plan& plan, const Signature& signature) {
  // Narrower rows are about as cheap dense.
  constexpr int64_t kLeastWidth = 64;
  std::vector<int> inputs;
  for (int i = 0; i < std::ssize(signature.inputs); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    const InputAxis last = {i, static_cast<int>(spec.shape.size()) - 1};
    if (spec.dtype != DType::kFloat32 || spec.shape.empty() || spec.shape.back() < kLeastWidth ||
        spec.default_value.present())
      continue;
    const auto reads_columns = [&](const Mask& mask) {
      return mask.input == i || std::ranges::count(mask.axes.inputs, last) > 0;
    };
    if (std::ranges::none_of(signature.masks, reads_columns) &&
        ReachesWeights(plan, plan.inputs()[i]))
      inputs.push_back(i);
  }
  return inputs;
}

absl::Status TakeSparseRows(const std::vector<int>& inputs, const Target& target, Graph& graph,
                            Signature& signature) {
  SparseRewriter rewriter(graph, target);
  for (const int input : inputs) rewriter.AddInput(input, signature);
  return rewriter.Run();
}

}  // namespace ragtime
