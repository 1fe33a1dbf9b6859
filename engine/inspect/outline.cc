#include "engine/inspect/outline.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/inspect/dry_run.h"
#include "engine/inspect/steps.h"

namespace ragtime {
namespace {

// Returns the first of some usual lengths that the model takes, or else the one that fits it best.
// They are those of a paragraph of text, a second of audio, and a chunk of audio or a large image.
DryRun::Sizes SampleSizes(const Model& model) {
  const std::optional<int64_t> longest = model.signature().max_length;
  const int64_t text = std::min<int64_t>(longest.value_or(128), 128);
  DryRun::Sizes best;
  int fewest_refusals = std::numeric_limits<int>::max();
  for (const int64_t length : {text, int64_t{16000}, int64_t{512}, longest.value_or(1024)}) {
    for (const int64_t others : {text, length}) {
      const int refusals = DryRun::Of(model, {length, others}).refusals;
      if (refusals == 0) return {length, others};
      if (refusals < fewest_refusals) best = {length, others};
      fewest_refusals = std::min(fewest_refusals, refusals);
    }
  }
  return best;
}

// Names those of the sizes that the model's inputs use.
std::string Describe(const DryRun::Sizes& sizes, const Signature& signature) {
  bool has_length = false;
  bool has_others = false;
  for (const TensorSpec& spec : signature.inputs) {
    for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
      if (spec.shape[axis] != TensorSpec::kDynamic || axis == spec.batch_axis) continue;
      (axis == spec.sequence_axis ? has_length : has_others) = true;
    }
  }
  std::vector<std::string> parts;
  if (has_length) parts.push_back(fmt::format("T = {}", sizes.length.number()));
  if (has_others) parts.push_back(fmt::format("? = {}", sizes.others.number()));
  return absl::StrJoin(parts, " and ");
}

// The dry runs of one graph. Symbols soon lose track of the length, as when it is used to slice a
// table of positions. So two actual lengths are probed too, and a size is called T if it equals the
// length both times.
struct DryRuns {
  // Returns those of one of a step's subgraphs.
  DryRuns Within(size_t step, size_t subgraph) const {
    const auto within = [&](const DryRun* run) { return &run->steps[step].subgraphs[subgraph]; };
    return {.sample = within(sample),
            .symbolic = within(symbolic),
            .probed = {within(probed[0]), within(probed[1])},
            .probed_lengths = probed_lengths};
  }

  // Returns "384", "T", "2*T" or "?".
  std::string SizeOf(ValueId id, int axis) const {
    const ValueInfo& info = symbolic->values[id];
    if (info.shape[axis].is_number()) return info.shape[axis].ToString();
    const ValueInfo& first = probed[0]->values[id];
    const ValueInfo& second = probed[1]->values[id];
    if (first.rank() != info.rank() || second.rank() != info.rank()) return "?";
    const int64_t times = first.shape[axis].number() / probed_lengths[0];
    const bool is_multiple = times > 0 && first.shape[axis] == Dim(times) * probed_lengths[0] &&
                             second.shape[axis] == Dim(times) * probed_lengths[1];
    if (!is_multiple) return "?";
    return times == 1 ? "T" : fmt::format("{}*T", times);
  }

  std::string TypeOf(ValueId id) const {
    const ValueInfo& info = symbolic->values[id];
    if (!info.has_rank) return info.ToString();
    std::vector<std::string> sizes;
    sizes.reserve(info.rank());
    for (int axis = 0; axis < info.rank(); ++axis) sizes.push_back(SizeOf(id, axis));
    return fmt::format("{} [{}]", DTypeName(info.dtype), absl::StrJoin(sizes, ", "));
  }

  // Rows whose shape depends on the length can be batched only with equally long sequences.
  BatchMode BatchModeOf(const Plan::Step& step) const {
    const auto rows_vary = [&](ValueId id) {
      if (id == kNoValue) return false;
      const DimSpan shape = symbolic->values[id].shape;
      const DimSpan row = shape.last(std::min<size_t>(step.row_rank, shape.size()));
      return !std::ranges::all_of(row, &Dim::is_number);
    };
    return std::ranges::any_of(step.inputs, rows_vary) ? BatchMode::kPerItem : step.batch_mode;
  }

  const DryRun* sample;
  const DryRun* symbolic;
  std::array<const DryRun*, 2> probed;
  std::array<int64_t, 2> probed_lengths;
};

// The name of a kernel for narrow numbers starts with their type.
std::string_view PrecisionOf(const Plan& plan, const Plan::Step& step, std::string_view kernel) {
  if (kernel.starts_with("int8")) return "int8";
  if (kernel.starts_with("bf16")) return "BF16";
  if (kernel.starts_with("binary")) return "binary";
  if (step.device != Device::kCpu) return DTypeName(plan.target().precision);
  return DTypeName(plan.info(step.outputs[0]).dtype);
}

// A multiply-add is two operations. Any other step that does more than move elements is taken to
// do one for each element of its output.
double CountOperations(const Plan::Step& step, const KernelInfo& kernel, const ValueInfo& output) {
  if (kernel.multiply_adds != 0) return 2 * static_cast<double>(kernel.multiply_adds.number());
  const bool only_moves = step.kernel->ForwardsElements(0) || kernel.kernel == "copy" ||
                          step.batch_mode == BatchMode::kRebatch ||
                          step.batch_mode == BatchMode::kControlFlow;
  return only_moves ? 0 : static_cast<double>(NumElements(output.shape).number());
}

using Renaming = std::map<std::string, std::string>;

// A value that is an output of the model is shown under the output's name.
Renaming OutputNames(const Model& model) {
  const Plan& plan = model.plan();
  Renaming renamed;
  for (size_t i = 0; i < model.signature().outputs.size(); ++i) {
    const ValueId id = plan.outputs()[i];
    const bool computed =
        plan.constant(id) == nullptr && std::ranges::count(plan.inputs(), id) == 0;
    if (computed) renamed.try_emplace(plan.name(id), model.signature().outputs[i].name);
  }
  return renamed;
}

// `times` is how often the graph runs for one sequence.
Outline::Graph OutlineOf(const Plan& plan, const DryRuns& runs, const Renaming& renamed,
                         double times) {
  const auto show = [&](const std::string& name) {
    return Printable(renamed.contains(name) ? renamed.at(name) : name);
  };
  const auto value = [&](ValueId id) {
    return Outline::Value{show(plan.name(id)), runs.TypeOf(id)};
  };
  Outline::Graph graph;
  for (const ValueId id : plan.inputs()) graph.inputs.push_back(value(id));
  for (const ValueId id : plan.outputs()) graph.outputs.push_back(show(plan.name(id)));

  std::map<BatchLayoutId, std::string> layouts = {{kNoLayout, "none"}, {kInputsLayout, "inputs"}};
  for (size_t i = 0; i < plan.steps().size(); ++i) {
    const Plan::Step& planned = plan.steps()[i];
    const KernelInfo& kernel = runs.sample->steps[i].kernel;
    const ValueId output = planned.outputs[0];
    Outline::Step step = {
        .op = Printable(planned.op),
        .device = planned.device == Device::kCpu ? "cpu" : "opencl",
        .kernel = std::string(KernelName(planned, kernel.kernel)),
        .batch_mode = runs.BatchModeOf(planned),
        .operations = times * CountOperations(planned, kernel, runs.sample->values[output]),
        .multiply_adds = times * static_cast<double>(kernel.multiply_adds.number()),
        .precision = PrecisionOf(plan, planned, kernel.kernel)};
    std::ranges::transform(planned.input_names, std::back_inserter(step.inputs), show);
    while (!step.inputs.empty() && step.inputs.back().empty()) step.inputs.pop_back();
    std::ranges::transform(planned.outputs, std::back_inserter(step.outputs), value);
    step.layout = layouts.try_emplace(plan.info(output).layout, step.outputs[0].name).first->second;

    for (const auto& [name, subplan] : SubplansOf(planned)) {
      const DryRuns inner = runs.Within(i, step.subgraphs.size());
      Outline::Graph& subgraph = step.subgraphs.emplace_back();
      if (subplan->plan.ok()) {
        subgraph = OutlineOf(*subplan->plan, inner, renamed,
                             times * static_cast<double>(inner.sample->times));
      }
      subgraph.name = name;
      subgraph.error = MessageOf(subplan->plan.status());
    }
    graph.steps.push_back(std::move(step));
  }
  return graph;
}

double OperationsWithSubgraphs(const Outline::Step& step) {
  double operations = step.operations;
  for (const Outline::Graph& subgraph : step.subgraphs) {
    for (const Outline::Step& inner : subgraph.steps) operations += OperationsWithSubgraphs(inner);
  }
  return operations;
}

}  // namespace

Outline::Outline(const Model& model) : weight_bytes(model.plan().weight_bytes()) {
  const DryRun::Sizes sizes = SampleSizes(model);
  sample = Describe(sizes, model.signature());
  const int64_t length = sizes.length.number();
  const int64_t half = (length + 1) / 2;
  const DryRun counted = DryRun::Of(model, sizes);
  const DryRun symbolic = DryRun::Of(model, {});
  const DryRun longer = DryRun::Of(model, {.length = length});
  const DryRun shorter = DryRun::Of(model, {.length = half});
  const DryRuns runs = {&counted, &symbolic, {&longer, &shorter}, {length, half}};
  graph = OutlineOf(model.plan(), runs, OutputNames(model), /*times=*/1);
  is_estimate = counted.has_guesses;
  std::vector<double> operations;
  std::ranges::transform(graph.steps, std::back_inserter(operations), OperationsWithSubgraphs);
  savings = FindSavings(model, counted.values, operations);
}

std::string_view BatchModeName(BatchMode batch_mode) {
  return batch_mode == BatchMode::kPerItem   ? "per item"
         : batch_mode == BatchMode::kRowWise ? "row-wise"
                                             : "layout-aware";
}

}  // namespace ragtime
