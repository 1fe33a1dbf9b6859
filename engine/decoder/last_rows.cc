#include <algorithm>
#include <map>

#include "engine/decoder/rewrites.h"
#include "engine/framework/axes.h"
#include "engine/framework/decoding.h"

namespace ragtime {
namespace {

// Each row of their outputs comes from the same row of their inputs.
constexpr std::string_view kRowByRow =
    "Add Div Gelu LayerNormalization Mul Relu Reshape Sigmoid Sub Swish Tanh ragtime.BlockLinear "
    "ragtime.Linear ragtime.RmsNorm";

bool HasRowForEachToken(const ValueInfo& info, const Dim& tokens) {
  return info.dtype == DType::kFloat32 && info.rank() >= 2 && info.shape.back().is_number() &&
         NumElements(info.shape) == tokens * info.shape.back();
}

// Returns the places of the node's inputs that have rows, or none if it cannot skip any.
std::vector<size_t> RowInputs(const Graph& graph, const Node& node, const Dim& tokens) {
  const ValueInfo& output = graph.info(node.outputs[0]);
  if (!node.IsOneOf(kRowByRow) || node.outputs.size() > 1 || !HasRowForEachToken(output, tokens))
    return {};
  if (node.op == "LayerNormalization" && AxesFrom(node.Get<int64_t>("axis", -1), output) != 1)
    return {};
  std::vector<size_t> places;
  for (size_t i = 0; i < (node.op == "Reshape" ? 1 : node.inputs.size()); ++i) {
    if (node.inputs[i] == kNoValue) continue;
    const ValueInfo& input = graph.info(node.inputs[i]);
    if (input.is_constant() ? input.rank() > 3 : !HasRowForEachToken(input, tokens)) return {};
    if (!input.is_constant()) places.push_back(i);
  }
  return places;
}

}  // namespace

void ChooseFromLastRows(Graph& graph, const StepInputs& in) {
  // A node can skip rows if all that reads it does.
  const Dim tokens = graph.info(in.ids).shape[1];
  std::vector<bool> is_read_whole(graph.values.size());
  for (size_t i = 1; i < graph.outputs.size(); ++i) is_read_whole[graph.outputs[i].value] = true;
  std::vector<std::vector<size_t>> row_inputs(graph.nodes.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (!is_read_whole[node.outputs[0]]) row_inputs[i] = RowInputs(graph, node, tokens);
    if (!row_inputs[i].empty()) continue;
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) is_read_whole[input] = true;
    }
  }

  NodeWriter write(graph);
  std::map<ValueId, ValueId> last_rows;
  const auto last_rows_of = [&](ValueId value) {
    if (!last_rows.contains(value))
      last_rows[value] = write(ops::kLastRows, {value, in.wanted_rows});
    return last_rows[value];
  };
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    Node& node = graph.nodes[i];
    for (const size_t place : row_inputs[i]) node.inputs[place] = last_rows_of(node.inputs[place]);
    if (!row_inputs[i].empty()) {
      last_rows[node.outputs[0]] = node.op == "Reshape" ? node.inputs[0] : node.outputs[0];
      if (node.op == "Reshape") continue;
      if (node.op == "LayerNormalization") node.attributes["axis"] = int64_t{-1};
    }
    write.Keep(std::move(node));
  }
  ValueId logits = graph.outputs[0].value;
  if (graph.info(logits).dtype != DType::kFloat32)
    logits = write("Cast", {logits}, {{"to", static_cast<int64_t>(DType::kFloat32)}});
  graph.outputs[0] = {"tokens", write(ops::kChooseTokens, {last_rows_of(logits)})};
  write.Finish();
}

}  // namespace ragtime
