#include "engine/decoder/step_graph.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {
namespace {

constexpr std::string_view kPastPrefix = "past_key_values";
constexpr int64_t kWrittenOpset = 21;

bool IsPast(const std::string& name) { return name.starts_with(kPastPrefix); }

absl::StatusOr<Graph::Output> OutputNamed(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.outputs, name, &Graph::Output::name);
  if (found == graph.outputs.end()) return Invalid("it has no output {:?}", name);
  return *found;
}

absl::StatusOr<Graph::Output> PresentOf(const Graph& graph, ValueId past) {
  return OutputNamed(graph, "present" + graph.values[past].name.substr(kPastPrefix.size()));
}

ValueId AddInput(Graph& graph, const char* name, Dims shape) {
  const ValueId id = graph.AddValue(name);
  graph.values[id].info = {.dtype = DType::kInt64, .shape = std::move(shape)};
  return id;
}

// Computes an input that the exporter leaves to the caller. Returns kNoValue for any other name.
ValueId Supply(const std::string& name, const StepInputs& in, NodeWriter& write) {
  const auto ones = [&](ValueId length) {
    return write("ConstantOfShape",
                 {write("Concat", {write.List({1}), length}, {{"axis", int64_t{0}}})},
                 {{"value", Tensor::Of<int64_t>({1}, {1})}});
  };
  const auto positions = [&] {
    const auto scalar = [&](ValueId list) { return write("Squeeze", {list}); };
    const ValueId from_zero = write(
        "Range",
        {scalar(write.List({0})), scalar(write.CountTokens(in.ids)), scalar(write.List({1}))});
    return write("Add", {from_zero, in.past_length});
  };
  if (name == "input_ids") return in.ids;
  if (name == "attention_mask")
    return ones(write("Add", {in.past_length, write.CountTokens(in.ids)}));
  if (name == "encoder_attention_mask") return ones(in.source_length);
  if (name == "position_ids") return write("Unsqueeze", {positions(), write.List({0})});
  return name == "cache_position" ? positions() : kNoValue;
}

absl::StatusOr<StepInputs> ReplaceInputs(Graph& graph, bool is_first_step) {
  StepInputs in = {.ids = AddInput(graph, "input_ids", {1, Dim::Unknown()}),
                   .past_length = AddInput(graph, "past_length", {1}),
                   .wanted_rows = AddInput(graph, "wanted_rows", {1}),
                   .source_length = AddInput(graph, "source_length", {1})};
  NodeWriter write(graph);
  for (const Graph::Input& input : std::exchange(graph.inputs, {})) {
    const std::string name = graph.values[input.value].name;
    const ValueInfo info = graph.info(input.value);
    if (name == "use_cache_branch") {
      graph.values[input.value].SetConstant(Tensor::Of<bool>({1}, {!is_first_step}));
      in.is_merged = true;
    } else if (IsPast(name) || name == "encoder_hidden_states") {
      if (info.rank() < 2) return Invalid("its input {:?} has no batch axis", name);
      graph.values[input.value].info.shape[0] = 1;
      if (!IsPast(name)) in.encoder_states = input.value;
      if (IsPast(name))
        (name.find(".encoder.") != std::string::npos ? in.cross_pasts : in.pasts)
            .push_back(input.value);
    } else if (const ValueId supplied = Supply(name, in, write); supplied != kNoValue) {
      write("Cast", {supplied}, {{"to", static_cast<int64_t>(info.dtype)}}, input.value);
    } else {
      return Unsupported("generation cannot fill in its input {:?}", name);
    }
  }
  if (in.pasts.empty()) return Invalid("it has no past of its own tokens");
  for (Node& node : graph.nodes) write.Keep(std::move(node));
  write.Finish();

  std::vector<ValueId> all = {in.ids, in.past_length, in.wanted_rows, in.source_length};
  all.insert(all.end(), in.pasts.begin(), in.pasts.end());
  all.insert(all.end(), in.cross_pasts.begin(), in.cross_pasts.end());
  if (in.encoder_states != kNoValue) all.push_back(in.encoder_states);
  for (const ValueId id : all) graph.inputs.push_back({id});
  return in;
}

absl::Status AppendPresents(const Graph& graph, const std::vector<ValueId>& pasts,
                            std::vector<Graph::Output>& outputs) {
  for (const ValueId past : pasts) {
    RAGTIME_ASSIGN_OR_RETURN(outputs.emplace_back(), PresentOf(graph, past));
  }
  return absl::OkStatus();
}

}  // namespace

bool IsDecoder(const Graph& graph) {
  return std::ranges::any_of(graph.inputs, [&](const Graph::Input& input) {
    return IsPast(graph.values[input.value].name);
  });
}

absl::StatusOr<StepInputs> MakeStepGraph(Graph& graph) {
  RAGTIME_ASSIGN_OR_RETURN(StepInputs in, ReplaceInputs(graph, /*is_first_step=*/false));
  std::vector<Graph::Output> outputs(1);
  RAGTIME_ASSIGN_OR_RETURN(outputs[0], OutputNamed(graph, "logits"));
  RAGTIME_RETURN_IF_ERROR(AppendPresents(graph, in.pasts, outputs));
  graph.outputs = std::move(outputs);
  return in;
}

absl::StatusOr<StepInputs> MakeCrossGraph(Graph& graph) {
  RAGTIME_ASSIGN_OR_RETURN(StepInputs in, ReplaceInputs(graph, /*is_first_step=*/true));
  std::vector<Graph::Output> outputs;
  RAGTIME_RETURN_IF_ERROR(AppendPresents(graph, in.cross_pasts, outputs));
  graph.outputs = std::move(outputs);
  return in;
}

ValueId NodeWriter::operator()(std::string op, std::vector<ValueId> inputs, Attributes attributes,
                               ValueId output) {
  const std::string name = "step/" + op;
  if (output == kNoValue) output = graph_.AddValue(name);
  nodes_.push_back(
      {std::move(op), kWrittenOpset, name, std::move(inputs), {output}, std::move(attributes)});
  return output;
}

ValueId NodeWriter::List(const Shape& values) {
  return graph_.AddConstant("step/list", Tensor::Of<int64_t>({std::ssize(values)}, values));
}

ValueId NodeWriter::CountTokens(ValueId ids) {
  return (*this)("Gather", {(*this)("Shape", {ids}), List({1})});
}

}  // namespace ragtime
