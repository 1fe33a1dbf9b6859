#include "server/config.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <set>

#include "base/files.h"

namespace ragtime {
namespace {

namespace pb = google::protobuf;
using inference::ModelQueuePolicy;

absl::StatusOr<inference::ModelConfig> Parse(const std::string& text) {
  struct FirstError : pb::io::ErrorCollector {
    void AddError(int line, int column, const std::string& message) override {
      status.Update(Invalid("line {}, column {}: {}", line + 1, column + 1, Quoted(message, 300)));
    }
    absl::Status status;
  } error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  inference::ModelConfig config;
  if (parser.ParseFromString(std::string(absl::StripPrefix(text, "\xEF\xBB\xBF")), &config)) {
    return config;
  }
  error.status.Update(Invalid("it cannot be parsed"));
  return error.status;
}

std::vector<const pb::FieldDescriptor*> FieldsSetIn(const pb::Message& message) {
  std::vector<const pb::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

absl::Status RefuseAnyOf(const std::set<std::string>& names, const pb::Message& message) {
  for (const pb::FieldDescriptor* field : FieldsSetIn(message)) {
    if (!names.contains(field->name())) continue;
    return Unsupported("{} is not supported, and ignoring it would change results", field->name());
  }
  return absl::OkStatus();
}

absl::Status Check(const inference::ModelConfig& config) {
  for (const std::string& kind : {config.platform(), config.backend()}) {
    const std::set<std::string> onnx = {"", "onnx_onnxv1", "onnxruntime", "onnxruntime_onnx",
                                        "openvino"};
    if (!onnx.contains(kind)) return Unsupported("it is for {}, not for ONNX", Quoted(kind));
  }
  const std::set<std::string> refused = {
      "allow_ragged_batch", "batch_input",         "batch_output",
      "decoupled",          "ensemble_scheduling", "is_non_linear_format_io",
      "is_shape_tensor",    "model_operations",    "model_repository_agents",
      "sequence_batching"};
  RAGTIME_RETURN_IF_ERROR(RefuseAnyOf(refused, config));
  RAGTIME_RETURN_IF_ERROR(RefuseAnyOf(refused, config.model_transaction_policy()));
  for (const auto& input : config.input()) RAGTIME_RETURN_IF_ERROR(RefuseAnyOf(refused, input));
  for (const auto& output : config.output()) RAGTIME_RETURN_IF_ERROR(RefuseAnyOf(refused, output));
  if (config.max_batch_size() < 0) return Invalid("max_batch_size is negative");
  const std::string& file = config.default_model_filename();
  if (file == ".." || file.find('/') != std::string::npos) {
    return Invalid("default_model_filename {} is not the name of a file", Quoted(file));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Config> Config::Read(const ModelSource& source) {
  Config config;
  const auto read = [&]() -> absl::Status {
    RAGTIME_ASSIGN_OR_RETURN(const std::string text, ReadFile(source.config));
    RAGTIME_ASSIGN_OR_RETURN(config.message_, Parse(text));
    return Check(config.message_);
  };
  if (!source.config.empty()) RAGTIME_RETURN_IF_ERROR(Within("config.pbtxt", read()));
  config.SetAsideWhatDoesNotApply(source.name);

  auto& parameters = *config.message_.mutable_parameters();
  for (const auto& [key, value] : source.settings) parameters[key].set_string_value(value);
  std::map<std::string, std::string> pairs = source.defaults;
  for (const auto& [key, value] : parameters) pairs[key] = value.string_value();
  RAGTIME_ASSIGN_OR_RETURN(config.settings_, Within("config.pbtxt", Settings::Parse(pairs)));
  return config;
}

void Config::SetAsideWhatDoesNotApply(const std::string& name) {
  std::set<std::string> ignored;
  const auto keep_only = [&](pb::Message& message, const std::set<std::string>& honoured) {
    for (const pb::FieldDescriptor* field : FieldsSetIn(message)) {
      if (honoured.contains(field->name())) continue;
      ignored.insert(field->name());
      message.GetReflection()->ClearField(&message, field);
    }
  };
  keep_only(message_,
            {"backend", "default_model_filename", "dynamic_batching", "input", "max_batch_size",
             "name", "output", "parameters", "platform", "version_policy"});
  for (auto& input : *message_.mutable_input()) {
    keep_only(input, {"data_type", "dims", "format", "name", "reshape"});
  }
  for (auto& output : *message_.mutable_output()) {
    keep_only(output, {"data_type", "dims", "name", "reshape"});
  }
  if (message_.has_dynamic_batching()) {
    keep_only(*message_.mutable_dynamic_batching(),
              {"default_priority_level", "default_queue_policy", "priority_levels",
               "priority_queue_policy"});
  }
  auto& parameters = *message_.mutable_parameters();
  for (auto i = parameters.begin(); i != parameters.end();) {
    const bool ours = Settings::IsKey(i->first);
    if (!ours) ignored.insert("parameter " + Quoted(i->first));
    i = ours ? std::next(i) : parameters.erase(i);
  }
  if (!message_.name().empty() && message_.name() != name) ignored.insert("name");
  message_.set_name(name);
  if (message_.platform().empty()) message_.set_platform("onnxruntime_onnx");
  ignored_.assign(ignored.begin(), ignored.end());
}

absl::StatusOr<std::map<int64_t, std::filesystem::path>> Config::ChooseFiles(
    const ModelSource& source) const {
  const inference::ModelVersionPolicy& policy = message_.version_policy();
  std::map<int64_t, std::filesystem::path> files = source.versions;
  if (policy.has_specific()) {
    const auto& wanted = policy.specific().versions();
    std::erase_if(files,
                  [&](const auto& file) { return std::ranges::count(wanted, file.first) == 0; });
    if (files.empty()) return Invalid("none of the versions that version_policy names exists");
  } else if (!policy.has_all()) {
    while (files.size() > std::max(policy.latest().num_versions(), 1U)) files.erase(files.begin());
  }
  // In Triton, the model may itself be a folder, of model.onnx and its weights.
  const std::string& named = message_.default_model_filename();
  for (auto& [version, path] : files) {
    std::error_code ignored;
    if (is_directory(path, ignored)) path /= named.empty() ? "model.onnx" : named;
    if (is_directory(path, ignored)) path /= "model.onnx";
  }
  return files;
}

Queueing Config::QueueingFor(uint64_t priority, uint64_t timeout_microseconds) const {
  const inference::ModelDynamicBatching& batching = message_.dynamic_batching();
  if (batching.priority_levels() > 0 && priority > batching.priority_levels()) priority = 0;
  if (priority == 0) priority = batching.default_priority_level();
  Queueing queueing = {.priority = priority > 0 ? priority : Queueing::kDefaultPriority};

  const auto own = batching.priority_queue_policy().find(priority);
  const ModelQueuePolicy& policy =
      own != batching.priority_queue_policy().end() ? own->second : batching.default_queue_policy();
  if (policy.max_queue_size() > 0) queueing.max_waiting = policy.max_queue_size();

  // As in Triton, a request can shorten a configured timeout, if that is allowed, but not extend
  // it.
  uint64_t timeout = policy.default_timeout_microseconds();
  if (timeout == 0 || (policy.allow_timeout_override() && timeout_microseconds > 0 &&
                       timeout_microseconds < timeout)) {
    timeout = timeout_microseconds;
  }
  constexpr uint64_t kAsGoodAsNever = uint64_t{1} << 50;
  if (timeout > 0 && timeout < kAsGoodAsNever &&
      policy.timeout_action() == ModelQueuePolicy::REJECT) {
    queueing.timeout = std::chrono::microseconds(timeout);
  }
  return queueing;
}

}  // namespace ragtime
