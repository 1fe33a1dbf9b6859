#include "engine/inspect/formats.h"

#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace ragtime {
namespace {

std::string Join(const std::vector<Outline::Value>& values, std::string Outline::Value::*field) {
  return absl::StrJoin(values, ", ", [&](std::string* text, const Outline::Value& value) {
    *text += (value.*field).empty() ? "_" : value.*field;
  });
}

std::string Summary(const Outline& outline) {
  std::map<BatchMode, double> operations;
  double all = 0;
  for (const Outline::Step& step : outline.steps) {
    operations[step.batch_mode] += step.operations;
    all += step.operations;
  }
  if (all == 0) return "It does no arithmetic.\n";
  const auto share = [&](BatchMode batch_mode) { return 100 * operations[batch_mode] / all; };
  return fmt::format(
      "{:.1f}% of the arithmetic is shared across requests, at T = {}: {:.1f}% row-wise and "
      "{:.1f}% "
      "layout-aware. {:.1f}% runs per item.\n",
      share(BatchMode::kRowWise) + share(BatchMode::kBatched), outline.sample_length,
      share(BatchMode::kRowWise), share(BatchMode::kBatched), share(BatchMode::kPerItem));
}

// Quotes text for Graphviz, which also interprets HTML entities within quotes.
std::string Label(const std::string& text) {
  return '"' +
         absl::StrReplaceAll(text,
                             {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\n", "\\n"}}) +
         '"';
}

}  // namespace

std::string Listing(const Outline& outline) {
  std::string text;
  for (const Outline::Step& step : outline.steps) {
    std::vector<std::string> inputs = step.inputs;
    std::ranges::replace(inputs, std::string(), "_");
    text += fmt::format("  {} = {}({})\n      {}; layout {}; kernel {}; {}; on {}\n",
                        Join(step.outputs, &Outline::Value::name), step.op,
                        absl::StrJoin(inputs, ", "), Join(step.outputs, &Outline::Value::type),
                        step.layout, step.kernel, BatchModeName(step.batch_mode), step.device);
  }
  return text + "\n" + Summary(outline);
}

std::string Graphviz(const Outline& outline, const std::string& title) {
  std::string text = fmt::format(
      "digraph {{\n  label={};\n  node [shape=box, style=filled, fontname=Helvetica];\n",
      Label(title));
  struct Source {
    int node;
    std::string type;
  };
  std::map<std::string, Source> sources;  // Weights have no source, and are not drawn.
  int nodes = 0;
  const auto add = [&](const std::string& label, std::string_view style,
                       const std::vector<std::string>& inputs) {
    text += fmt::format("  n{} [label={}, {}];\n", ++nodes, Label(label), style);
    for (const std::string& input : inputs) {
      const auto source = sources.find(input);
      if (input.empty() || source == sources.end()) continue;
      text += fmt::format("  n{} -> n{} [label={}];\n", source->second.node, nodes,
                          Label(source->second.type));
    }
  };

  constexpr std::string_view kTensorStyle = "shape=ellipse, fillcolor=white";
  for (const Outline::Value& input : outline.inputs) {
    add(input.name, kTensorStyle, {});
    sources[input.name] = {nodes, input.type};
  }
  for (const Outline::Step& step : outline.steps) {
    add(fmt::format("{} = {}\nlayout {}; kernel {}; {}; on {}",
                    Join(step.outputs, &Outline::Value::name), step.op, step.layout, step.kernel,
                    BatchModeName(step.batch_mode), step.device),
        step.batch_mode == BatchMode::kPerItem   ? "fillcolor=gainsboro"
        : step.batch_mode == BatchMode::kRowWise ? "fillcolor=lightblue"
                                                 : "fillcolor=palegreen",
        step.inputs);
    for (const Outline::Value& output : step.outputs) sources[output.name] = {nodes, output.type};
  }
  for (const std::string& output : outline.outputs) add(output, kTensorStyle, {output});
  return text + "}\n";
}

}  // namespace ragtime
