#include "engine/inspect/formats.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace ragtime {
namespace {

std::string Join(std::vector<std::string> names) {
  std::ranges::replace(names, std::string(), std::string(1, '_'));
  return absl::StrJoin(names, ", ");
}

std::string Join(const std::vector<Outline::Value>& values, std::string Outline::Value::*field) {
  std::vector<std::string> texts;
  std::ranges::transform(values, std::back_inserter(texts), field);
  return Join(std::move(texts));
}

std::string HowItRuns(const Outline::Step& step) {
  return fmt::format("layout {}; kernel {}; {}; on {}", step.layout, step.kernel,
                     BatchModeName(step.batch_mode), step.device);
}

std::string ListSteps(const Outline::Graph& graph, const std::string& indent) {
  const std::string deeper = indent + "    ";
  std::string text;
  for (const Outline::Step& step : graph.steps) {
    text += fmt::format("{}{} = {}({})\n", indent, Join(step.outputs, &Outline::Value::name),
                        step.op, Join(step.inputs));
    text += fmt::format("{}{}; {}\n", deeper, Join(step.outputs, &Outline::Value::type),
                        HowItRuns(step));
    for (const Outline::Graph& inner : step.subgraphs) {
      if (!inner.error.empty()) {
        text += fmt::format("{}an item that takes this branch fails: {}\n", deeper, inner.error);
        continue;
      }
      text +=
          fmt::format("{}{}({}):\n", deeper, inner.name, Join(inner.inputs, &Outline::Value::name));
      text += ListSteps(inner, deeper + "  ");
      text += fmt::format("{}  return {}\n", deeper, Join(inner.outputs));
    }
  }
  return text;
}

// Quotes text for Graphviz, which also interprets HTML entities within quotes.
std::string Label(const std::string& text) {
  return '"' +
         absl::StrReplaceAll(text,
                             {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\n", "\\n"}}) +
         '"';
}

// Writes the statements of a digraph.
class Drawing {
 public:
  void AddGraph(const Outline::Graph& graph) {
    constexpr std::string_view kTensorStyle = "shape=ellipse, fillcolor=white";
    Sources sources;
    for (const Outline::Value& input : graph.inputs) {
      sources[input.name] = {AddNode(input.name, kTensorStyle, {}, sources), input.type};
    }
    for (const Outline::Step& step : graph.steps) {
      const std::string label = fmt::format(
          "{} = {}\n{}", Join(step.outputs, &Outline::Value::name), step.op, HowItRuns(step));
      const int node = AddNode(label, StyleOf(step.batch_mode), step.inputs, sources);
      for (const Outline::Value& output : step.outputs) sources[output.name] = {node, output.type};
      for (const Outline::Graph& inner : step.subgraphs) AddSubgraph(node, inner);
    }
    for (const std::string& output : graph.outputs)
      AddNode(output, kTensorStyle, {output}, sources);
  }

  const std::string& text() const { return text_; }

 private:
  struct Source {
    int node;
    std::string type;
  };
  using Sources = std::map<std::string, Source>;  // Weights have no source, and are not drawn.

  static std::string_view StyleOf(BatchMode batch_mode) {
    return batch_mode == BatchMode::kPerItem   ? "fillcolor=gainsboro"
           : batch_mode == BatchMode::kRowWise ? "fillcolor=lightblue"
                                               : "fillcolor=palegreen";
  }

  int AddNode(const std::string& label, std::string_view style,
              const std::vector<std::string>& inputs, const Sources& sources) {
    text_ += fmt::format("  n{} [label={}, {}];\n", ++nodes_, Label(label), style);
    for (const std::string& input : inputs) {
      const auto source = sources.find(input);
      if (input.empty() || source == sources.end()) continue;
      text_ += fmt::format("  n{} -> n{} [label={}];\n", source->second.node, nodes_,
                           Label(source->second.type));
    }
    return nodes_;
  }

  // Draws a box around the subgraph, and a dashed edge to it from its If or Loop.
  void AddSubgraph(int owner, const Outline::Graph& graph) {
    if (!graph.error.empty()) return;
    const int first = nodes_ + 1;
    text_ += fmt::format("  subgraph cluster{} {{\n  label={};\n", first, graph.name);
    AddGraph(graph);
    text_ += fmt::format("  }}\n  n{} -> n{} [style=dashed];\n", owner, first);
  }

  std::string text_;
  int nodes_ = 0;
};

}  // namespace

std::string Listing(const Outline& outline) { return ListSteps(outline.graph, "  "); }

std::string Graphviz(const Outline& outline, const std::string& title) {
  Drawing drawing;
  drawing.AddGraph(outline.graph);
  return fmt::format(
      "digraph {{\n  label={};\n  node [shape=box, style=filled, fontname=Helvetica];\n{}}}\n",
      Label(title), drawing.text());
}

}  // namespace ragtime
