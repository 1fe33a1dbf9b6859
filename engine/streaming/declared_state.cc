#include "engine/streaming/declared_state.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "engine/tensor/padding.h"

namespace ragtime {
namespace {

// Returns the place of `name` among the things that `name_of` names.
absl::StatusOr<size_t> FindNamed(const auto& all, const auto& name_of, std::string_view kind,
                                 const std::string& name) {
  const auto found = std::ranges::find(all, name, name_of);
  if (found != all.end()) return found - all.begin();
  const auto quote = [&](std::string* to, const auto& each) { *to += Quoted(name_of(each)); };
  return Invalid("there is no {} {}; the {}s are {}", kind, Quoted(name), kind,
                 absl::StrJoin(all, ", ", quote));
}

// A state that grows, such as a decoder's cache, starts empty.
absl::StatusOr<Shape> InitialShape(const TensorSpec& spec) {
  if (!spec.has_rank || spec.batch_axis_in_doubt) {
    return Invalid(
        "the graph does not show its first shape. Name its batch axis with the setting "
        "batch_axis:{}=AXIS, or give its dims in config.pbtxt",
        spec.name);
  }
  Shape shape = spec.shape;
  std::ranges::replace(shape, TensorSpec::kDynamic, 0);
  if (spec.batch_axis) shape[*spec.batch_axis] = 1;
  return shape;
}

absl::Status ReadInto(const std::filesystem::path& path, Tensor& tensor) {
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(path, error);
  if (error) return Invalid("{}", error.message());
  if (std::cmp_not_equal(bytes, tensor.byte_size())) {
    return Invalid("it has {} bytes, but {} {} takes {}", bytes, DTypeName(tensor.dtype()),
                   ToString(tensor.shape()), tensor.byte_size());
  }
  std::ifstream file(path, std::ios::binary);
  if (!file.read(tensor.mutable_data<char>(), tensor.byte_size())) return LastSystemError();
  const auto is_bool = [](std::byte byte) { return byte <= std::byte{1}; };
  if (tensor.dtype() == DType::kBool && !std::all_of(tensor.data(), tensor.data() + bytes, is_bool))
    return Invalid("a BOOL must be 0 or 1");
  return absl::OkStatus();
}

absl::StatusOr<Tensor> InitialState(const Settings::DeclaredState& declared, const TensorSpec& spec,
                                    const std::shared_ptr<MemoryBudget>& budget) {
  if (!declared.shape && spec.default_value.present()) return spec.default_value;
  RAGTIME_ASSIGN_OR_RETURN(Shape shape, declared.shape ? *declared.shape : InitialShape(spec));
  RAGTIME_ASSIGN_OR_RETURN(Tensor initial,
                           Zeros(declared.dtype.value_or(spec.dtype), std::move(shape), budget));
  if (!declared.file.empty()) {
    RAGTIME_RETURN_IF_ERROR(
        Within(Quoted(declared.file.filename().string()), ReadInto(declared.file, initial)));
  }
  return initial;
}

absl::StatusOr<HiddenInput> StateInput(const Settings::DeclaredState& declared,
                                       const TensorSpec& input, const TensorSpec& output,
                                       const std::shared_ptr<MemoryBudget>& budget) {
  const auto may_match = [](int64_t a, int64_t b) {
    return a == b || std::min(a, b) == TensorSpec::kDynamic;
  };
  const bool have_ranks = input.has_rank && output.has_rank;
  if (input.dtype == DType::kString) return Unsupported("a state cannot hold strings");
  if (input.dtype != output.dtype ||
      (have_ranks && !std::ranges::equal(input.shape, output.shape, may_match))) {
    return Invalid("it is {} {}, but output {:?} is {} {}", DTypeName(input.dtype),
                   ToString(input.shape), output.name, DTypeName(output.dtype),
                   ToString(output.shape));
  }
  RAGTIME_ASSIGN_OR_RETURN(Tensor initial, InitialState(declared, input, budget));
  RAGTIME_RETURN_IF_ERROR(input.Check(initial, input.shape));
  return HiddenInput{HiddenInput::kState, input, std::move(initial), {}, output.name};
}

absl::StatusOr<HiddenInput> ControlInput(const Settings::Control& control, const TensorSpec& spec) {
  const Shape ones(spec.has_rank ? spec.shape.size() : control.rank, 1);
  RAGTIME_ASSIGN_OR_RETURN(const Tensor if_false, PaddingScalar(control.dtype, control.if_false));
  RAGTIME_ASSIGN_OR_RETURN(const Tensor if_true, PaddingScalar(control.dtype, control.if_true));
  RAGTIME_RETURN_IF_ERROR(spec.Check(if_true.Reshaped(ones), spec.shape));
  return HiddenInput{control.kind, spec, if_true.Reshaped(ones), if_false.Reshaped(ones)};
}

// A reply leaves out the outputs that are state, unless it would then be empty.
void MarkStateOutputs(const Settings& settings, std::vector<TensorSpec>& outputs) {
  const auto is_state = [&](const TensorSpec& spec) {
    return std::ranges::count(settings.states, spec.name, &Settings::DeclaredState::output) > 0;
  };
  if (std::ranges::all_of(outputs, is_state)) return;
  for (TensorSpec& spec : outputs) spec.is_state = is_state(spec);
}

}  // namespace

absl::Status MoveDeclaredInputsLast(const Settings& settings, Graph& graph) {
  const auto input_name = [&](const Graph::Input& input) { return graph.values[input.value].name; };
  const auto output_name = [](const Graph::Output& output) { return output.name; };
  std::ptrdiff_t moved = 0;
  const auto move_last = [&](const std::string& name) -> absl::Status {
    RAGTIME_ASSIGN_OR_RETURN(const size_t place,
                             FindNamed(graph.inputs, input_name, "input", name));
    const auto input = graph.inputs.begin() + static_cast<std::ptrdiff_t>(place);
    if (input >= graph.inputs.end() - moved) return Invalid("{:?} is declared twice", name);
    std::rotate(input, input + 1, graph.inputs.end());
    ++moved;
    return absl::OkStatus();
  };

  const std::vector<Graph::Output> own_outputs = graph.outputs;
  for (const Settings::DeclaredState& state : settings.states) {
    RAGTIME_RETURN_IF_ERROR(Within("state", move_last(state.input)));
    RAGTIME_ASSIGN_OR_RETURN(
        const size_t place,
        Within("state", FindNamed(own_outputs, output_name, "output", state.output)));
    graph.outputs.push_back(own_outputs[place]);
  }
  for (const Settings::Control& control : settings.controls) {
    RAGTIME_RETURN_IF_ERROR(Within("control_input", move_last(control.input)));
  }
  return absl::OkStatus();
}

absl::StatusOr<StateSpec> SplitOffDeclaredInputs(const Settings& settings,
                                                 const std::shared_ptr<MemoryBudget>& budget,
                                                 Signature& signature) {
  const size_t own_inputs =
      signature.inputs.size() - settings.states.size() - settings.controls.size();
  const size_t own_outputs = signature.outputs.size() - settings.states.size();
  StateSpec spec = {.kind = StateSpec::kDeclared};
  for (const Settings::DeclaredState& state : settings.states) {
    const size_t i = spec.inputs.size();
    RAGTIME_ASSIGN_OR_RETURN(spec.inputs.emplace_back(),
                             Within("state " + Quoted(state.input),
                                    StateInput(state, signature.inputs[own_inputs + i],
                                               signature.outputs[own_outputs + i], budget)));
  }
  for (const Settings::Control& control : settings.controls) {
    const TensorSpec& input = signature.inputs[own_inputs + spec.inputs.size()];
    RAGTIME_ASSIGN_OR_RETURN(
        spec.inputs.emplace_back(),
        Within("control_input " + Quoted(control.input), ControlInput(control, input)));
  }

  signature.inputs.resize(own_inputs);
  signature.outputs.resize(own_outputs);
  MarkStateOutputs(settings, signature.outputs);
  for (TensorSpec& input : signature.inputs) input.must_be_sent = true;
  return spec;
}

}  // namespace ragtime
