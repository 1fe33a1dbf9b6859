#include "engine/inspect/summary.h"

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace ragtime {
namespace {

using Tally = std::map<std::string_view, double>;

struct Totals {
  void Add(const Outline::Graph& graph) {
    for (const Outline::Step& step : graph.steps) {
      ++operators[step.op];
      ++kernels[step.kernel];
      // A reshape only renames its input.
      if (step.batch_mode == BatchMode::kPerItem && step.kernel != "none") ++per_item[step.op];
      if (step.multiply_adds > 0) multiply_adds[step.precision] += step.multiply_adds;
      if (step.operations > 0) operations[BatchModeName(step.batch_mode)] += step.operations;
      subgraphs += std::ssize(step.subgraphs);
      for (const Outline::Graph& subgraph : step.subgraphs) Add(subgraph);
    }
  }

  Tally operators;
  Tally kernels;
  Tally per_item;       // By operator.
  Tally multiply_adds;  // By precision.
  Tally operations;     // By batch mode.
  int64_t subgraphs = 0;
};

double Sum(const Tally& tally) {
  double sum = 0;
  for (const auto& [name, amount] : tally) sum += amount;
  return sum;
}

// Returns the entries of a list, with the largest amount first.
std::vector<std::string> Ranked(const Tally& tally,
                                const std::function<std::string(double)>& show_amount) {
  std::multimap<double, std::string_view, std::greater<>> ranked;
  for (const auto& [name, amount] : tally) ranked.emplace(amount, name);
  std::vector<std::string> entries;
  for (const auto& [amount, name] : ranked) {
    if (!entries.empty()) entries.back() += ",";
    entries.push_back(fmt::format("{} {}", show_amount(amount), name));
  }
  if (entries.empty()) entries.emplace_back("none");
  return entries;
}

std::vector<std::string> Counts(const Tally& tally) {
  return Ranked(tally, [](double count) { return fmt::format("{:.0f}", count); });
}

std::vector<std::string> Shares(const Tally& tally) {
  const double sum = Sum(tally);
  return Ranked(tally, [&](double amount) { return fmt::format("{:.1f}%", 100 * amount / sum); });
}

std::string Magnitude(double count) {
  if (count >= 1e9) return fmt::format("{:.2f} billion", count / 1e9);
  if (count >= 1e6) return fmt::format("{:.2f} million", count / 1e6);
  return fmt::format("{:.0f}", count);
}

// Returns a label and its text. Lines are broken only between the `pieces`.
std::string Field(std::string_view label, const std::vector<std::string>& pieces) {
  constexpr size_t kLabelWidth = 16;
  constexpr size_t kLineWidth = 100;
  std::vector<std::string> lines = {fmt::format("  {:<{}}", label, kLabelWidth - 2)};
  for (const std::string& piece : pieces) {
    const bool fits = lines.back().size() + 1 + piece.size() <= kLineWidth;
    if (!fits && lines.back().size() > kLabelWidth) lines.emplace_back(kLabelWidth, ' ');
    lines.back() += " " + piece;
  }
  return absl::StrJoin(lines, "\n") + "\n";
}

std::string Sentences(std::string_view label, const std::string& text) {
  return Field(label, absl::StrSplit(text, ' '));
}

}  // namespace

std::string Summary(const Outline& outline) {
  Totals totals;
  totals.Add(outline.graph);
  std::string text = Sentences(
      "weights", fmt::format("{:.1f} MB", static_cast<double>(outline.weight_bytes) / 1e6));
  if (totals.subgraphs > 0) {
    const double inner_steps =
        Sum(totals.operators) - static_cast<double>(outline.graph.steps.size());
    text += Sentences("subgraphs",
                      fmt::format("{}, with {:.0f} more steps", totals.subgraphs, inner_steps));
  }
  text += Field("operators", Counts(totals.operators));
  text += Field("kernels", Counts(totals.kernels));
  text += Field("per item", Counts(totals.per_item));
  text += Field("arithmetic", Shares(totals.operations));

  std::vector<std::string> precisions = Shares(totals.multiply_adds);
  if (!totals.multiply_adds.empty()) {
    const std::string sizes = outline.sample.empty() ? "" : " at " + outline.sample;
    precisions.insert(precisions.begin(), Magnitude(Sum(totals.multiply_adds)) + sizes + ":");
  }
  text += Field("multiply-adds", precisions);
  for (const auto& [request, share] : outline.savings) {
    text += Sentences("skipping", fmt::format("A request for {} does {:.1f}% of the arithmetic.",
                                              request, 100 * share));
  }

  if (outline.is_estimate) {
    text += Sentences("note",
                      "The arithmetic is an estimate, since some sizes, branches or numbers of "
                      "iterations are known only at run time. --profile measures real requests.");
  }
  if (totals.operators.contains("DynamicQuantizeLinear")) {
    text += Sentences("note",
                      "This file has DynamicQuantizeLinear, whose scale covers all the steps of a "
                      "sequence. So a step's result depends on all the others: the model cannot be "
                      "streamed, and rows that feed "
                      "such a node are never skipped. The alternative is the FP32 file with the "
                      "setting precision=int8, which gives each row a scale of its own.");
  }
  return text;
}

}  // namespace ragtime
