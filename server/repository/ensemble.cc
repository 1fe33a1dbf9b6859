#include "server/repository/ensemble.h"

#include <numeric>

#include "base/status.h"
#include "engine/executor/subplan.h"
#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

using Step = inference::ModelEnsembling::Step;

class EnsembleBuilder {
 public:
  EnsembleBuilder(const Config& config, const Repository& repository)
      : config_(config), message_(config.message()), repository_(repository) {}

  absl::StatusOr<Graph> Build() && {
    if (message_.input().empty() || message_.output().empty())
      return Invalid("an ensemble must list its inputs and its outputs");
    for (const inference::ModelInput& input : message_.input())
      RAGTIME_RETURN_IF_ERROR(Within("input " + Quoted(input.name()), AddInput(input)));

    // The steps may be listed in any order.
    std::vector<const Step*> waiting;
    for (const Step& step : message_.ensemble_scheduling().step()) waiting.push_back(&step);
    while (!waiting.empty()) {
      const auto ready =
          std::ranges::find_if(waiting, [&](const Step* step) { return !FirstMissing(*step); });
      if (ready == waiting.end()) {
        return Invalid("step {} reads {}, which is no input, and which no step before it writes",
                       Quoted(waiting[0]->model_name()), Quoted(*FirstMissing(*waiting[0])));
      }
      RAGTIME_RETURN_IF_ERROR(Within("step " + Quoted((*ready)->model_name()), AddStep(**ready)));
      waiting.erase(ready);
    }

    for (const inference::ModelOutput& output : message_.output()) {
      if (!tensors_.contains(output.name()))
        return Invalid("no step writes output {}", Quoted(output.name()));
      graph_.outputs.push_back({output.name(), tensors_[output.name()]});
    }
    return std::move(graph_);
  }

 private:
  std::optional<std::string> FirstMissing(const Step& step) const {
    for (const auto& [input, tensor] : step.input_map()) {
      if (!tensors_.contains(tensor)) return tensor;
    }
    return std::nullopt;
  }

  absl::Status Define(const std::string& name, ValueId value) {
    if (tensors_.emplace(name, value).second) return absl::OkStatus();
    return Invalid("the ensemble's tensor {} has two sources", Quoted(name));
  }

  absl::Status AddInput(const inference::ModelInput& input) {
    const std::optional<DType> dtype = DTypeOfConfig(input.data_type());
    if (!dtype) return Invalid("it needs a data_type");
    if (input.optional()) return Unsupported("an ensemble's input cannot be optional");
    const ValueId id = graph_.AddValue(input.name());
    ValueInfo& info = graph_.values[id].info;
    info.dtype = *dtype;
    std::vector<std::string> axis_names;
    if (message_.max_batch_size() > 0) {
      info.shape.push_back(Dim::Unknown());
      axis_names.emplace_back("batch");
    }
    for (const int64_t size : input.has_reshape() ? input.reshape().shape() : input.dims())
      info.shape.push_back(size >= 0 ? Dim(size) : Dim::Unknown());
    graph_.inputs.push_back({id, axis_names});
    return Define(input.name(), id);
  }

  ValueId AddNode(const std::string& op, const std::string& name, std::vector<ValueId> inputs,
                  Attributes attributes = {}) {
    const ValueId result = graph_.AddValue(name);
    graph_.nodes.push_back(
        {op, Expansion::kOpset, name, std::move(inputs), {result}, std::move(attributes)});
    return result;
  }

  // Applies a `reshape` of a step's configuration. Dynamic sizes carry over in order.
  ValueId Reshaped(const std::string& name, ValueId value, const Shape& from, const Shape& to) {
    const auto list = [&](const Shape& values) {
      return graph_.AddConstant(name, Tensor::Of<int64_t>({std::ssize(values)}, values));
    };
    std::vector<ValueId> sizes = {list({})};
    for (const auto* next = from.begin(); const int64_t size : to) {
      if (size == TensorSpec::kDynamic) next = std::find(next, from.end(), TensorSpec::kDynamic);
      sizes.push_back(size != TensorSpec::kDynamic ? list({size})
                                                   : AddNode("Gather", name,
                                                             {AddNode("Shape", name, {value}),
                                                              list({next++ - from.begin()})}));
    }
    const ValueId shape = AddNode("Concat", name, sizes, {{"axis", int64_t{0}}});
    return AddNode("Reshape", name, {value, shape}, {{"allowzero", int64_t{1}}});
  }

  absl::Status AddStep(const Step& step) {
    const std::string version =
        step.model_version() > 0 ? std::to_string(step.model_version()) : "";
    RAGTIME_ASSIGN_OR_RETURN(const auto servable, repository_.Find(step.model_name(), version));
    const Model& model = *servable->model;
    const ConfigSignature& shown = servable->config_signature;
    if (model.state().kind != StateSpec::kNone)
      return Unsupported("a model with state cannot be a step");
    if (model.signature().lengths_from && config_.settings().lengths_from.empty())
      return Invalid(
          "it has the setting lengths_from, so the ensemble needs that too, for its own input");
    for (const auto& [input, tensor] : step.input_map())
      RAGTIME_RETURN_IF_ERROR(shown.signature().FindInput(input).status());

    Node call = {.op = kCall, .name = step.model_name()};
    for (int i = 0; const TensorSpec& input : shown.signature().inputs) {
      const std::optional<Shape>& reshape = shown.ReshapeOfInput(i++);
      const auto mapped = step.input_map().find(input.name);
      if (mapped == step.input_map().end()) {
        if (!input.default_value.present())
          return Invalid("input_map lacks its input {:?}", input.name);
        call.inputs.push_back(graph_.AddConstant(input.name, input.default_value));
        continue;
      }
      const ValueId value = tensors_[mapped->second];
      call.inputs.push_back(reshape ? Reshaped(call.name, value, input.shape, *reshape) : value);
    }
    Subplan callee = {model.plan(), std::vector<int>(call.inputs.size())};
    std::iota(callee.inputs.begin(), callee.inputs.end(), 0);
    call.attributes["plan"] = std::make_shared<const Subplan>(std::move(callee));
    for (const TensorSpec& output : model.signature().outputs)
      call.outputs.push_back(graph_.AddValue(call.name + "/" + output.name));
    graph_.nodes.push_back(call);

    for (const auto& [name, tensor] : step.output_map()) {
      RAGTIME_ASSIGN_OR_RETURN(const int output, shown.signature().FindOutput(name));
      ValueId value = call.outputs[shown.ModelOutput(output)];
      if (const std::optional<Shape>& reshape = shown.ReshapeOfOutput(output))
        value = Reshaped(call.name, value, *reshape, shown.signature().outputs[output].shape);
      RAGTIME_RETURN_IF_ERROR(Define(tensor, value));
    }
    return absl::OkStatus();
  }

  const Config& config_;
  const inference::ModelConfig& message_;
  const Repository& repository_;
  Graph graph_;
  std::map<std::string, ValueId> tensors_;  // By the ensemble's names for them.
};

}  // namespace

absl::StatusOr<Graph> BuildEnsembleGraph(const Config& config, const Repository& repository) {
  return EnsembleBuilder(config, repository).Build();
}

}  // namespace ragtime
