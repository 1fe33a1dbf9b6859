#include "engine/executor/plan.h"

#include <algorithm>
#include <set>

#include "base/status.h"
#include "engine/executor/row_rule.h"
#include "engine/executor/subplan.h"
#include "engine/framework/batched_operator.h"
#include "engine/framework/evaluate.h"
#include "engine/framework/heap_trimmer.h"
#include "engine/operators/registry.h"

namespace ragtime {
namespace {

// For each node, the graph's inputs that reach it, unless there are too many to be a useful hint.
std::vector<std::string> NameSources(const Graph& graph) {
  constexpr size_t kMostSources = 3;
  std::vector<std::set<ValueId>> reaching(graph.values.size());
  for (const Graph::Input& input : graph.inputs) {
    if (!graph.values[input.value].name.empty()) reaching[input.value] = {input.value};
  }
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) {
    std::set<ValueId> sources;
    for (const ValueId input : node.inputs) {
      if (input != kNoValue && sources.size() <= kMostSources) {
        sources.insert(reaching[input].begin(), reaching[input].end());
      }
    }
    std::string& text = names.emplace_back();
    for (const ValueId source : sources) {
      const char* lead = !text.empty() ? "," : sources.size() > 1 ? "inputs" : "input";
      text += fmt::format("{} {:?}", lead, graph.values[source].name);
    }
    if (sources.size() > kMostSources) text.clear();
    for (const ValueId output : node.outputs) reaching[output] = sources;
  }
  return names;
}

void ChooseBatchMode(ValueInfos in, Plan::Step& step) {
  const Operator* op = step.kernel.get();
  step.on_device = dynamic_cast<const OnDevice*>(op);
  const auto* batched = dynamic_cast<const BatchedOperator*>(op);
  const bool has_rows = std::ranges::any_of(
      in, [](const ValueInfo& info) { return info.present() && !info.is_constant(); });
  if (dynamic_cast<const RebatchOp*>(op) != nullptr) {
    step.batch_mode = BatchMode::kRebatch;
  } else if (dynamic_cast<const ControlFlow*>(op) != nullptr) {
    step.batch_mode = BatchMode::kControlFlow;
  } else if (const std::optional<int> rank = has_rows ? op->RowRank(in) : std::nullopt) {
    step.batch_mode = BatchMode::kRowWise;
    step.row_rank = *rank;
  } else if (step.on_device != nullptr || (batched != nullptr && batched->CanBatch(in))) {
    step.batch_mode = BatchMode::kBatched;
  }
}

// Frees each of a graph's constants once every node that reads it has prepared it, and has the
// store keep the others.
class Constants {
 public:
  explicit Constants(Graph& graph)
      : graph_(graph), readers_(graph.values.size()), shape_is_read_(graph.values.size()) {
    for (const Graph::Output& output : graph.outputs) ++readers_[output.value];
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kNoValue) ++readers_[input];
      }
    }
  }

  // Notes that a reader no longer needs the constant's elements.
  void Release(ValueId id, bool reads_shape) {
    if (reads_shape) shape_is_read_[id] = true;
    if (--readers_[id] > 0) return;
    Value& value = graph_.values[id];
    trimmer_.WillFree(*value.constant);
    if (shape_is_read_[id]) {
      value.SetConstant({value.info.dtype, value.constant->shape(), std::make_shared<NoData>()});
    } else {
      value = {};
    }
  }

  absl::Status KeepTheRest(WeightStore& store) {
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      Value& value = graph_.values[id];
      if (value.constant == nullptr) continue;
      if (readers_[id] > 0) {
        RAGTIME_ASSIGN_OR_RETURN(Tensor kept, Within(fmt::format("weight {:?}", value.name),
                                                     store.Keep(*value.constant)));
        value.SetConstant(std::move(kept));
      } else if (!shape_is_read_[id]) {
        value = {};
      }
    }
    return absl::OkStatus();
  }

 private:
  struct NoData final : Buffer {};

  Graph& graph_;
  std::vector<int> readers_;
  std::vector<bool> shape_is_read_;
  HeapTrimmer trimmer_;
};

}  // namespace

std::string Plan::Step::Label() const { return Node{.op = op, .name = name}.Label(); }

absl::StatusOr<Plan> Plan::Build(Graph graph, const Target& target, WeightStore& store) {
  Plan plan(target);
  plan.charge_ = std::make_shared<Charge>(store.budget());
  RAGTIME_RETURN_IF_ERROR(plan.charge_->Resize(EstimateBytes(graph)));
  for (const Graph::Input& input : graph.inputs) plan.inputs_.push_back(input.value);
  for (const Graph::Output& output : graph.outputs) plan.outputs_.push_back(output.value);
  RAGTIME_RETURN_IF_ERROR(plan.AddSteps(graph, store));
  plan.values_ = std::move(graph.values);
  plan.FixLifetimes();
  return plan;
}

int64_t Plan::EstimateBytes(const Graph& graph) {
  constexpr size_t kOperatorAndLists = 768;
  constexpr size_t kAttribute = 256;
  size_t bytes = graph.values.capacity() * sizeof(Value);
  for (const Value& value : graph.values) bytes += 2 * value.name.size();
  for (const Node& node : graph.nodes) {
    bytes += sizeof(Step) + kOperatorAndLists + node.name.size() +
             node.attributes.size() * kAttribute + node.inputs.size() * sizeof(std::string);
  }
  return static_cast<int64_t>(bytes);
}

int64_t Plan::weight_bytes() const {
  std::set<const Buffer*> counted;
  int64_t bytes = 0;
  for (const auto& [identity, tensor] : weights_) {
    if (counted.insert(tensor.buffer().get()).second) bytes += tensor.byte_size();
  }
  return bytes;
}

absl::Status Plan::AddSteps(Graph& graph, WeightStore& store) {
  Constants constants(graph);
  steps_.reserve(graph.nodes.size());
  // Packing pads a little. Space that stays untouched costs nothing.
  store.Reserve(graph.ConstantBytes() * 9 / 8);
  std::vector<std::string> sources = NameSources(graph);
  for (const Node& node : graph.nodes) {
    Step step = {.op = node.op,
                 .name = node.name,
                 .opset = node.opset,
                 .attributes = node.attributes,
                 .inputs = node.inputs,
                 .outputs = node.outputs,
                 .device = node.device,
                 .sources = std::move(sources[steps_.size()])};
    step.layout = graph.info(node.outputs[0]).layout;
    for (const ValueId input : node.inputs) {
      step.input_names.push_back(input == kNoValue ? "" : graph.values[input].name);
      if (input != kNoValue) step.layout = std::max(step.layout, graph.info(input).layout);
    }
    RAGTIME_ASSIGN_OR_RETURN(step.kernel, MakeOperator(graph, node, target_));
    const ValueInfoList infos = graph.InputInfos(node);
    ChooseBatchMode(infos, step);
    step.row_rule = target_.HasPlugin(node.op) ? std::make_shared<RowRule>()
                                               : std::make_shared<RowRule>(step, infos);
    if (step.on_device != nullptr) {
      rows_to_fill_ = std::max(rows_to_fill_, kRowsOnDevice);
    } else if (step.batch_mode == BatchMode::kBatched) {
      rows_to_fill_ =
          std::max(rows_to_fill_, static_cast<BatchedOperator&>(*step.kernel).RowsToFill(infos));
    }
    RAGTIME_ASSIGN_OR_RETURN(const std::vector<int> absorbed,
                             Within(node.Label(), step.kernel->Prepare(infos, store)));
    const bool reads_shapes = step.kernel->NeedsShapesOfPreparedInputs();
    for (const int i : absorbed) {
      if (node.input(i) == kNoValue) continue;
      if (!reads_shapes) step.inputs[i] = kNoValue;
      constants.Release(node.inputs[i], reads_shapes);
    }
    for (const auto& [name, attribute] : node.attributes) {
      const auto* inner = std::get_if<std::shared_ptr<const Subplan>>(&attribute);
      if (inner == nullptr || !(*inner)->plan.ok()) continue;
      rows_to_fill_ = std::max(rows_to_fill_, (*inner)->plan->rows_to_fill());
    }
    steps_.push_back(std::move(step));
  }
  return constants.KeepTheRest(store);
}

void Plan::FixLifetimes() {
  std::vector<bool> read_later(values_.size());
  for (const ValueId output : outputs_) read_later[output] = true;
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    for (const std::vector<ValueId>* ids : {&step->outputs, &step->inputs}) {
      for (const ValueId id : *ids) {
        if (id == kNoValue || constant(id) != nullptr || read_later[id]) continue;
        read_later[id] = true;
        step->expiring.push_back(id);
      }
    }
  }
}

absl::StatusOr<std::vector<ValueInfo>> Plan::InferValues(absl::Span<const ValueInfo> inputs,
                                                         Symbols& symbols) const {
  std::vector<ValueInfo> infos(values_.size());
  for (ValueId id = 0; id < value_count(); ++id) {
    if (constant(id) != nullptr) infos[id] = info(id);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    ValueInfo& input = infos[inputs_[i]];
    input = inputs[i];
    input.layout = kInputsLayout;
  }
  for (const Step& step : steps_) {
    ValueInfoList in;
    for (const ValueId id : step.inputs) in.push_back(id == kNoValue ? ValueInfo() : infos[id]);
    const auto out =
        InferValueInfos(*step.kernel, in, static_cast<int>(step.outputs.size()), symbols);
    if (!out.ok()) return Within(step.Label(), out.status());
    for (size_t i = 0; i < step.outputs.size(); ++i) infos[step.outputs[i]] = (*out)[i];
  }
  return infos;
}

absl::StatusOr<std::vector<ValueInfo>> Plan::Infer(absl::Span<const ValueInfo> inputs,
                                                   Symbols& symbols) const {
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<ValueInfo> infos, InferValues(inputs, symbols));
  std::vector<ValueInfo> outputs;
  for (const ValueId id : outputs_) outputs.push_back(infos[id]);
  return outputs;
}

}  // namespace ragtime
