#include "server/repository/sequence_batching.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "base/status.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;
using Batching = inference::ModelSequenceBatching;

absl::StatusOr<DType> TypeOf(inference::DataType type) {
  const std::string& name = inference::DataType_Name(type);
  const std::optional<DType> dtype = DTypeNamed(std::string(absl::StripPrefix(name, "TYPE_")));
  if (dtype) return *dtype;
  return Unsupported("its data_type is {}, which is not supported", name);
}

absl::Status ReadInitialState(const Batching::State& state, const fs::path& folder,
                              Settings::DeclaredState& declared) {
  if (state.initial_state_size() > 1) return Invalid("it has more than one initial_state");
  const Batching::InitialState& initial = state.initial_state(0);
  const auto fits = [](int64_t size, int64_t wanted) {
    return size >= 0 && (wanted == -1 || size == wanted);
  };
  if (initial.data_type() != state.data_type() ||
      !std::ranges::equal(initial.dims(), state.dims(), fits)) {
    return Invalid("its initial_state must have the state's data_type, and fixed dims that fit");
  }
  declared.shape.emplace(initial.dims().begin(), initial.dims().end());
  if (initial.has_zero_data()) return absl::OkStatus();
  const fs::path name = initial.data_file();
  if (name.empty()) return Invalid("its initial_state needs zero_data or a data_file");
  if (name.is_absolute() || std::ranges::count(name, "..") > 0) {
    return Invalid("data_file {} is not within the folder initial_state", Quoted(name.string()));
  }
  declared.file = folder / "initial_state" / name;
  return absl::OkStatus();
}

absl::StatusOr<Settings::DeclaredState> ReadState(const Batching::State& state, bool is_batched,
                                                  const fs::path& folder) {
  Settings::DeclaredState declared = {state.input_name(), state.output_name()};
  if (state.data_type() != inference::TYPE_INVALID) {
    RAGTIME_ASSIGN_OR_RETURN(declared.dtype, TypeOf(state.data_type()));
  }
  if (!state.initial_state().empty()) {
    RAGTIME_RETURN_IF_ERROR(ReadInitialState(state, folder, declared));
  } else if (!state.dims().empty()) {
    // As in Triton, a size that varies starts as 1.
    std::ranges::replace(declared.shape.emplace(state.dims().begin(), state.dims().end()), -1, 1);
  }
  if (is_batched && declared.shape) declared.shape->insert(declared.shape->begin(), 1);
  return declared;
}

absl::StatusOr<Settings::Control> ReadControl(const Batching::ControlInput& input,
                                              bool is_batched) {
  if (input.control_size() != 1) return Invalid("it must have one control");
  const Batching::Control& control = input.control(0);
  Settings::Control result = {.input = input.name(), .rank = is_batched ? 2 : 1};
  if (control.kind() == Batching::Control::CONTROL_SEQUENCE_CORRID) {
    result.kind = HiddenInput::kId;
    RAGTIME_ASSIGN_OR_RETURN(result.dtype, TypeOf(control.data_type()));
    if (!kIntegers.Has(result.dtype)) return Invalid("a sequence's id must be an integer");
    return result;
  }

  result.kind = control.kind() == Batching::Control::CONTROL_SEQUENCE_START ? HiddenInput::kIsFirst
                : control.kind() == Batching::Control::CONTROL_SEQUENCE_END ? HiddenInput::kIsLast
                                                                            : HiddenInput::kIsReady;
  int pairs = 0;
  const auto take = [&](const auto& values, DType dtype) {
    if (values.size() != 2) return;
    ++pairs;
    result.dtype = dtype;
    result.if_false = values[0];
    result.if_true = values[1];
  };
  take(control.int32_false_true(), DType::kInt32);
  take(control.fp32_false_true(), DType::kFloat32);
  take(control.bool_false_true(), DType::kBool);
  if (pairs == 1) return result;
  return Invalid(
      "it needs two values in one of int32_false_true, fp32_false_true and "
      "bool_false_true");
}

}  // namespace

absl::Status ApplySequenceBatching(const inference::ModelConfig& config, const fs::path& folder,
                                   Settings& settings) {
  if (!config.has_sequence_batching()) return absl::OkStatus();
  const Batching& batching = config.sequence_batching();
  const bool is_batched = config.max_batch_size() > 0;
  settings.needs_sequence_id = true;
  if (!settings.idle_seconds && batching.max_sequence_idle_microseconds() > 0) {
    settings.idle_seconds = static_cast<double>(batching.max_sequence_idle_microseconds()) / 1e6;
  }
  for (const Batching::State& state : batching.state()) {
    RAGTIME_ASSIGN_OR_RETURN(
        settings.states.emplace_back(),
        Within("state " + Quoted(state.input_name()), ReadState(state, is_batched, folder)));
  }
  for (const Batching::ControlInput& input : batching.control_input()) {
    RAGTIME_ASSIGN_OR_RETURN(
        settings.controls.emplace_back(),
        Within("control_input " + Quoted(input.name()), ReadControl(input, is_batched)));
  }
  return absl::OkStatus();
}

}  // namespace ragtime
