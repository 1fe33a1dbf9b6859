// Rewrites an If, a Loop or a Scan so that only tensors go into its subgraphs and come out of them.

#include <numeric>

#include "engine/lowering/containers/containers.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

using SharedGraph = std::shared_ptr<const Graph>;

constexpr size_t kFirstCarriedInput = 2;  // After a Loop's counter and its condition.

bool AnySubgraph(const Node& node, const auto& test) {
  return std::ranges::any_of(node.attributes, [&](const auto& entry) {
    const auto* graph = std::get_if<SharedGraph>(&entry.second);
    return graph != nullptr && test(**graph);
  });
}

bool UsesOperator(const Graph& graph, std::string_view op) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.op == op ||
           AnySubgraph(node, [&](const Graph& inner) { return UsesOperator(inner, op); });
  });
}

// Returns the node that computes the value, before any Identity, or null.
const Node* OriginOf(const Graph& graph, ValueId& value) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->outputs.empty() || node->outputs[0] != value) continue;
    if (node->op != "Identity" || node->input(0) == kNoValue) return &*node;
    value = node->inputs[0];
  }
  return nullptr;
}

// Returns how often a Loop runs, if it is worth unrolling so that it can index the lists around it,
// whose elements may differ in shape.
std::optional<int64_t> TripsToUnroll(Expansion& e, const Graph& body) {
  constexpr int64_t kMostTrips = 64;
  const auto is_filled_list = [&](ValueId id) {
    const auto found = e.containers().lists.find(id);
    return found != e.containers().lists.end() && !found->second.elements.empty();
  };
  const auto is_true = [](const ValueInfo& info) { return info.StaticElements() == Shape{1}; };
  const Shape trips =
      e.has_input(0) ? e.info(e.input(0)).StaticElements().value_or(Shape()) : Shape();
  ValueId condition = body.outputs[0].value;
  if (OriginOf(body, condition) != nullptr) return std::nullopt;
  const auto input = std::ranges::find(body.inputs, condition, &Graph::Input::value);
  const bool is_captured = input != body.inputs.end() && body.inputs.end() - input <= body.captures;
  const bool always_goes_on =
      condition == body.inputs[1].value ||
      is_true(is_captured ? e.info(e.input(input - body.inputs.begin())) : body.info(condition));
  if (trips.size() != 1 || trips[0] < 1 || trips[0] > kMostTrips || !always_goes_on ||
      (e.has_input(1) && !is_true(e.info(e.input(1)))) ||
      std::ranges::none_of(e.node().inputs, is_filled_list) || UsesOperator(body, "Loop") ||
      UsesOperator(body, "RandomNormalLike") || UsesOperator(body, "RandomUniformLike")) {
    return std::nullopt;
  }
  return trips[0];
}

void Unroll(Expansion& e, const Graph& body, int64_t trips) {
  const size_t carried = body.inputs.size() - body.captures - kFirstCarriedInput;
  const auto shape_of = [&](size_t input) {
    return Shape(body.info(body.inputs[input].value).rank() == 1 ? 1 : 0, 1);
  };
  std::vector<ValueId> inputs = e.node().inputs;
  std::vector<std::vector<ValueId>> slices(body.outputs.size());
  for (int64_t trip = 0; trip < trips && e.status().ok(); ++trip) {
    inputs[0] = e.Constant(Tensor::Of<int64_t>(shape_of(0), {trip}));
    inputs[1] = e.Constant(Tensor::Of<bool>(shape_of(1), {true}));
    const std::vector<ValueId> outputs = e.Inline(body, inputs);
    for (size_t i = 0; i < carried; ++i) inputs[kFirstCarriedInput + i] = outputs[1 + i];
    for (size_t i = carried; i + 1 < outputs.size(); ++i)
      slices[i].push_back(e.Unsqueeze(outputs[1 + i], {0}));
  }
  for (size_t i = 0; i < e.node().outputs.size(); ++i) {
    const ValueId result = i < carried ? inputs[kFirstCarriedInput + i] : e.Concat(slices[i]);
    e.containers().Alias(result, e.node().outputs[i]);
    if (!e.containers().lists.contains(result)) e.Output(result, i);
  }
}

// If all that a body does with a carried sequence is to append to it, this makes the appended value
// a scan output in its place, which saves copying the whole stack in each iteration.
bool TurnIntoScanOutput(Graph& body, size_t carried) {
  ValueId result = body.outputs[1 + carried].value;
  const ValueId taken = body.inputs[kFirstCarriedInput + carried].value;
  const Node* insert = OriginOf(body, result);
  if (insert == nullptr || insert->op != "SequenceInsert" || insert->input(0) != taken ||
      insert->input(1) == kNoValue || insert->input(2) != kNoValue) {
    return false;
  }
  Graph changed = body;
  changed.outputs.erase(changed.outputs.begin() + 1 + static_cast<ptrdiff_t>(carried));
  changed.outputs.push_back({"appended", insert->inputs[1]});
  DropDead(changed);
  const auto reads_it = [&](const Node& node) {
    return std::ranges::count(node.inputs, taken) > 0;
  };
  if (std::ranges::any_of(changed.nodes, reads_it) ||
      std::ranges::count(changed.outputs, taken, &Graph::Output::value) > 0)
    return false;
  changed.inputs.erase(changed.inputs.begin() +
                       static_cast<ptrdiff_t>(kFirstCarriedInput + carried));
  body = std::move(changed);
  return true;
}

// Has the Loop join the slices of the body's last output along `axis`, which comes first meanwhile.
void JoinLastOutput(Graph& body, int64_t axis, const std::string& name) {
  Graph::Output& output = body.outputs.back();
  output.is_joined = true;
  if (axis == 0) return;
  const ValueId slice = std::exchange(output.value, body.AddValue(output.name));
  body.nodes.push_back({kMoveAxis,
                        Expansion::kOpset,
                        name,
                        {slice},
                        {output.value},
                        {{"from", axis}, {"to", int64_t{0}}}});
}

// Has a subgraph capture the parts of each container, and put those together again. `captured` are
// the values that it captured so far. Returns those that it captures now.
std::vector<ValueId> CaptureParts(const Containers& containers, absl::Span<const ValueId> captured,
                                  Graph& inner) {
  const std::vector<Graph::Input> before(inner.inputs.end() - inner.captures, inner.inputs.end());
  inner.inputs.resize(inner.inputs.size() - before.size());
  std::vector<ValueId> now;
  std::vector<Node> assembly;
  for (size_t i = 0; i < before.size(); ++i) {
    if (!containers.Has(captured[i])) {
      inner.inputs.push_back(before[i]);
      now.push_back(captured[i]);
      continue;
    }
    const std::string name = inner.values[before[i].value].name;
    Node& node =
        assembly.emplace_back(Node{"Optional", Expansion::kOpset, name, {}, {before[i].value}});
    std::vector<ValueId> parts;
    if (const auto list = containers.lists.find(captured[i]); list != containers.lists.end()) {
      parts = list->second.elements;
      node.op = parts.empty() ? "SequenceEmpty" : "SequenceConstruct";
      if (parts.empty()) node.attributes["dtype"] = static_cast<int64_t>(list->second.dtype);
    } else if (const auto split = containers.parts.find(captured[i]);
               split != containers.parts.end()) {
      parts = {split->second.whole, split->second.size};
      node.op = "SplitToSequence";
      node.attributes["axis"] = split->second.axis;
    } else {
      parts = {captured[i], containers.flags.at(captured[i])};
    }
    for (const ValueId part : parts) {
      inner.inputs.push_back({node.inputs.emplace_back(inner.AddValue(name))});
      now.push_back(part);
    }
  }
  inner.nodes.insert(inner.nodes.begin(), assembly.begin(), assembly.end());
  inner.captures = std::ssize(now);
  return now;
}

// Replaces the node's captures and its own lists with tensors.
void PassTensors(Expansion& e, Node& node) {
  std::vector<ValueId> captured;
  for (auto entry = node.attributes.rbegin(); entry != node.attributes.rend(); ++entry) {
    auto* subgraph = std::get_if<SharedGraph>(&entry->second);
    if (subgraph == nullptr) continue;
    Graph inner = **subgraph;
    const size_t own = node.inputs.size() - inner.captures;
    const std::vector<ValueId> parts =
        CaptureParts(e.containers(), absl::MakeSpan(node.inputs).subspan(own), inner);
    captured.insert(captured.begin(), parts.begin(), parts.end());
    node.inputs.resize(own);
    *subgraph = std::make_shared<const Graph>(std::move(inner));
  }
  for (ValueId& input : node.inputs) input = AsStack(e, input);
  node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
}

// Each branch returns a flag for each output, after the outputs. Those that nothing reads cost next
// to nothing.
void IfOfContainers(Expansion& e, Node node) {
  const size_t count = e.node().outputs.size();
  const bool has_flags =
      AnySubgraph(node, [](const Graph& branch) { return UsesOperator(branch, "Optional"); });
  for (auto& [name, attribute] : node.attributes) {
    if (!has_flags) break;
    Graph branch = *std::get<SharedGraph>(attribute);
    branch.outputs.resize(count);
    for (size_t i = 0; i < count; ++i) {
      const ValueId flag = branch.AddValue("has_element");
      branch.nodes.push_back({"OptionalHasElement",
                              Expansion::kOpset,
                              e.node().name,
                              {branch.outputs[i].value},
                              {flag}});
      branch.outputs.push_back({"has_element", flag});
    }
    attribute = std::make_shared<const Graph>(std::move(branch));
  }
  const std::vector<ValueId> outputs = e.Add(std::move(node), has_flags ? 2 * count : count);
  for (size_t i = 0; i < count; ++i) {
    e.Output(outputs[i], i);
    if (has_flags) e.containers().flags[e.node().outputs[i]] = outputs[count + i];
  }
}

std::optional<int64_t> JoinAxisOf(Expansion& e, size_t output) {
  if (output >= e.node().outputs.size()) return std::nullopt;
  const auto found = e.containers().join_axes.find(e.node().outputs[output]);
  return found != e.containers().join_axes.end() ? std::optional(found->second) : std::nullopt;
}

// Gives the node's output `place` what a sequence began with, and then what the Loop has appended.
void OutputAppended(Expansion& e, ValueId start, ValueId appended, size_t place) {
  Containers::List list = e.containers().lists[start];
  const std::optional<int64_t> axis = JoinAxisOf(e, place);
  if (!axis)
    return e.Output(list.elements.empty() ? appended : e.Concat({AsStack(e, start), appended}),
                    place);
  // To its only readers, the joined elements are as good as one.
  list.dtype = e.info(appended).dtype;
  list.elements.push_back(
      *axis == 0 ? appended : e(kMoveAxis, {appended}, {{"from", int64_t{0}}, {"to", *axis}}));
  e.containers().lists[e.node().outputs[place]] = std::move(list);
}

void LoopOfContainers(Expansion& e, Node node) {
  Graph body = *std::get<SharedGraph>(node.attributes.at("body"));
  if (const std::optional<int64_t> trips = TripsToUnroll(e, body)) return Unroll(e, body, *trips);
  // For each output of the new Loop, the place that it had.
  std::vector<size_t> places(body.outputs.size() - 1);
  std::iota(places.begin(), places.end(), 0);
  std::map<size_t, ValueId> starts;  // Of the sequences that have become scan outputs.
  for (size_t i = body.inputs.size() - body.captures - kFirstCarriedInput; i-- > 0;) {
    const ValueId start = node.inputs[kFirstCarriedInput + i];
    if (!e.containers().lists.contains(start) || !TurnIntoScanOutput(body, i)) continue;
    starts[i] = start;
    if (const std::optional<int64_t> axis = JoinAxisOf(e, i))
      JoinLastOutput(body, *axis, e.node().name);
    node.inputs.erase(node.inputs.begin() + static_cast<ptrdiff_t>(kFirstCarriedInput + i));
    places.erase(places.begin() + static_cast<ptrdiff_t>(i));
    places.push_back(i);
  }
  node.attributes["body"] = std::make_shared<const Graph>(std::move(body));
  PassTensors(e, node);
  const std::vector<ValueId> outputs = e.Add(std::move(node), places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (starts.contains(places[i])) {
      OutputAppended(e, starts[places[i]], outputs[i], places[i]);
    } else {
      e.Output(outputs[i], places[i]);
    }
  }
}

bool MakesEmptyOptional(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return (node.op == "Optional" && node.input(0) == kNoValue) ||
           AnySubgraph(node, MakesEmptyOptional);
  });
}

void ControlFlowOfContainers(Expansion& e) {
  Node node = {.op = e.node().op,
               .opset = e.node().opset,
               .inputs = e.node().inputs,
               .attributes = e.AttributesBut({})};
  if (node.op == "If") {
    PassTensors(e, node);
    return IfOfContainers(e, std::move(node));
  }
  const auto may_be_empty = [&](ValueId id) { return e.containers().flags.contains(id); };
  if (std::ranges::any_of(node.inputs, may_be_empty) || AnySubgraph(node, MakesEmptyOptional))
    return e.Fail(Unsupported("an optional that may be empty cannot go through a loop"));
  if (node.op == "Loop") return LoopOfContainers(e, std::move(node));
  PassTensors(e, node);
  const std::vector<ValueId> outputs = e.Add(std::move(node), e.node().outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) e.Output(outputs[i], i);
}

}  // namespace

constexpr Lowering kControlFlowOfContainers = {"", ControlFlowOfContainers, 0, ValueInfo::kMaxList,
                                               ValueInfo::kMaxList};

bool PassesContainers(const Node& node, const Containers& containers) {
  return std::ranges::any_of(node.inputs, [&](ValueId id) { return containers.Has(id); }) ||
         AnySubgraph(node, MakesEmptyOptional);
}

}  // namespace ragtime
