#include "server/repository/model_config.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "base/utf8.h"
#include "server/repository/sequence_batching.h"

namespace ragtime {
namespace {

namespace pb = google::protobuf;
using inference::ModelQueuePolicy;

absl::StatusOr<inference::ModelConfig> Parse(const std::string& file) {
  if (file.find('\0') != std::string::npos) {
    return Invalid("it has zero bytes, as UTF-16 does; save it as UTF-8");
  }
  // Protobuf ends a comment only at a line feed.
  const std::string text =
      absl::StrReplaceAll(absl::StripPrefix(file, "\xEF\xBB\xBF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  struct FirstError : pb::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION < 4022000
    void AddError(int line, int column, const std::string& message) override {
#else
    void RecordError(int line, int column, std::string_view message) override {
#endif
      const std::string cause =
          message.starts_with("Interpreting non ascii")
              ? "a character outside ASCII, such as a curly quote or a no-break space; retype it"
              : Quoted(message, 300);
      status.Update(Invalid("line {}, column {}: {}", line + 1, column + 1, cause));
    }
    absl::Status status;
  } error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  // No field is required, but protobuf 3.21 takes a map's entry without a value for incomplete.
  parser.AllowPartialMessage(true);
  inference::ModelConfig config;
  if (parser.ParseFromString(text, &config)) return config;
  error.status.Update(Invalid("it cannot be parsed"));
  return error.status;
}

absl::StatusOr<inference::ModelConfig> ReadMessage(const ModelSource& source) {
  if (source.config.empty()) return inference::ModelConfig();
  RAGTIME_ASSIGN_OR_RETURN(const std::string text, ReadFile(source.config));
  return Parse(text);
}

std::vector<const pb::FieldDescriptor*> FieldsSetIn(const pb::Message& message) {
  std::vector<const pb::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

absl::Status RefuseAnyOf(const std::set<std::string>& names, const pb::Message& message) {
  for (const pb::FieldDescriptor* field : FieldsSetIn(message)) {
    if (!names.contains(std::string(field->name()))) continue;
    return Unsupported("{} is not supported, and ignoring it would change results", field->name());
  }
  return absl::OkStatus();
}

absl::Status Check(const inference::ModelConfig& config) {
  const std::set<std::string> refused = {
      "allow_ragged_batch",      "batch_input",     "batch_output",     "decoupled",
      "is_non_linear_format_io", "is_shape_tensor", "model_operations", "model_repository_agents",
      "iterative_sequence"};
  RAGTIME_RETURN_IF_ERROR(RefuseAnyOf(refused, config));
  RAGTIME_RETURN_IF_ERROR(RefuseAnyOf(refused, config.model_transaction_policy()));
  RAGTIME_RETURN_IF_ERROR(RefuseAnyOf(refused, config.sequence_batching()));
  for (const auto& input : config.input()) RAGTIME_RETURN_IF_ERROR(RefuseAnyOf(refused, input));
  for (const auto& output : config.output()) RAGTIME_RETURN_IF_ERROR(RefuseAnyOf(refused, output));
  if (config.has_ensemble_scheduling() && config.platform() != "ensemble")
    return Invalid("ensemble_scheduling needs the platform \"ensemble\"");
  if (config.max_batch_size() < 0) return Invalid("max_batch_size is negative");
  const std::filesystem::path file = config.default_model_filename();
  if (file.is_absolute() || std::ranges::count(file, "..") > 0) {
    return Invalid("default_model_filename {} is not the name of a file in a version's folder",
                   Quoted(file.string()));
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<std::string> Config::OtherBackend(const ModelSource& source) {
  const absl::StatusOr<inference::ModelConfig> config = ReadMessage(source);
  if (!config.ok()) return std::nullopt;
  if (!config->ensemble_scheduling().step().empty()) return std::nullopt;
  const std::set<std::string> for_onnx = {"", "onnx_onnxv1", "onnxruntime", "onnxruntime_onnx",
                                          "openvino"};
  for (const std::string& kind : {config->backend(), config->platform()}) {
    if (!for_onnx.contains(kind)) return kind;
  }
  // Otherwise the name of the model's file tells. OpenVINO reads both ONNX and files of its own.
  const bool says_onnx = config->backend().starts_with("onnx") || !config->platform().empty();
  if (says_onnx || source.versions.empty()) return std::nullopt;
  if (!config->default_model_filename().empty()) {
    return OtherBackendOfFile(config->default_model_filename());
  }
  return OtherBackendOfFolder(source.versions.rbegin()->second);
}

std::set<std::string> Config::StepsOf(const ModelSource& source) {
  const auto config = ReadMessage(source).value_or(inference::ModelConfig());
  std::set<std::string> names;
  for (const auto& step : config.ensemble_scheduling().step()) names.insert(step.model_name());
  return names;
}

absl::StatusOr<Config> Config::Read(const ModelSource& source) {
  Config config;
  RAGTIME_ASSIGN_OR_RETURN(config.message_, Within("config.pbtxt", ReadMessage(source)));
  RAGTIME_RETURN_IF_ERROR(Within("config.pbtxt", Check(config.message_)));
  if (source.needs_whole_config &&
      (config.message_.input().empty() || config.message_.output().empty())) {
    return Invalid("auto-completion is turned off, so config.pbtxt must list inputs and outputs");
  }
  for (const pb::FieldDescriptor* field : FieldsSetIn(config.message_)) {
    config.is_for_triton_ |= field->name() != "parameters";
  }
  config.DropIgnoredFields(source.name);

  auto& parameters = *config.message_.mutable_parameters();
  for (const auto& [key, value] : source.settings) parameters[key].set_string_value(value);
  std::map<std::string, std::string> pairs = config.ExtractSettings();
  pairs.insert(source.defaults.begin(), source.defaults.end());
  RAGTIME_ASSIGN_OR_RETURN(config.settings_, Within("config.pbtxt", Settings::Parse(pairs)));
  RAGTIME_RETURN_IF_ERROR(
      Within("config.pbtxt",
             ApplySequenceBatching(config.message_, source.OwnFolder(), config.settings_)));
  return config;
}

std::map<std::string, std::string> Config::ExtractSettings() {
  std::map<std::string, std::string> settings;
  std::vector<std::string> unsendable;
  for (const auto& [key, parameter] : message_.parameters()) {
    const std::string& value = parameter.string_value();
    // People use these keys for parameters of their own, with values such as "FP16" and "cuda".
    const std::set<std::string> common = {"device",    "max_length", "normalize", "pooling",
                                          "precision", "stream",     "truncate"};
    const bool is_users_word = common.contains(key) && !Settings::Parse({{key, value}}).ok();
    if (Settings::IsKey(key) && !is_users_word) {
      settings[key] = value;
    } else if (!key.empty()) {
      ignored_.insert("parameter " + Quoted(key));
    }
    if (!IsUtf8(key) || !IsUtf8(value)) unsendable.push_back(key);
  }
  // A client could not parse a ModelConfig with strings that are not UTF-8.
  for (const std::string& key : unsendable) message_.mutable_parameters()->erase(key);
  return settings;
}

void Config::DropIgnoredFields(const std::string& name) {
  const auto keep_only = [&](pb::Message& message, const std::set<std::string>& honoured) {
    for (const pb::FieldDescriptor* field : FieldsSetIn(message)) {
      if (honoured.contains(std::string(field->name()))) continue;
      ignored_.emplace(field->name());
      message.GetReflection()->ClearField(&message, field);
    }
  };
  keep_only(message_, {"backend", "default_model_filename", "dynamic_batching",
                       "ensemble_scheduling", "input", "max_batch_size", "name", "output",
                       "parameters", "platform", "sequence_batching", "version_policy"});
  for (auto& input : *message_.mutable_input()) {
    keep_only(input, {"data_type", "dims", "format", "name", "optional", "reshape"});
  }
  for (auto& output : *message_.mutable_output()) {
    keep_only(output, {"data_type", "dims", "label_filename", "name", "reshape"});
  }
  if (message_.has_dynamic_batching()) {
    keep_only(*message_.mutable_dynamic_batching(),
              {"default_priority_level", "default_queue_policy", "priority_levels",
               "priority_queue_policy"});
  }
  if (message_.has_sequence_batching()) {
    keep_only(*message_.mutable_sequence_batching(),
              {"control_input", "max_sequence_idle_microseconds", "state"});
  }
  if (!message_.name().empty() && message_.name() != name) ignored_.insert("name");
  message_.set_name(name);
  if (message_.platform().empty()) message_.set_platform("onnxruntime_onnx");
}

absl::StatusOr<std::map<int64_t, std::filesystem::path>> Config::ChooseFiles(
    const ModelSource& source) const {
  if (source.versions.empty()) {
    return Invalid(
        "it has no version. A version is a folder such as 1/model.onnx, whose number has no "
        "leading zeros");
  }
  const inference::ModelVersionPolicy& policy = message_.version_policy();
  std::map<int64_t, std::filesystem::path> files = source.versions;
  if (policy.has_specific()) {
    const auto& wanted = policy.specific().versions();
    std::erase_if(files,
                  [&](const auto& file) { return std::ranges::count(wanted, file.first) == 0; });
    if (files.empty()) return Invalid("none of the versions that version_policy names exists");
  } else if (policy.has_latest() || !message_.has_version_policy()) {  // An empty policy means all.
    while (files.size() > std::max(policy.latest().num_versions(), 1U)) files.erase(files.begin());
  }
  // In Triton, the model may itself be a folder, of model.onnx and its weights.
  const std::string& named = message_.default_model_filename();
  for (auto& [version, path] : files) {
    std::error_code ignored;
    if (source.file_was_guessed && !named.empty()) path = path.parent_path();
    if (is_directory(path, ignored)) path /= named.empty() ? "model.onnx" : named;
    if (is_directory(path, ignored)) path /= "model.onnx";
  }
  return files;
}

Clock::duration Config::idle_time() const {
  constexpr double kUsualSeconds = 60;
  constexpr double kEffectivelyNever = 1e8;
  const double seconds =
      std::min(settings_.idle_seconds.value_or(kUsualSeconds), kEffectivelyNever);
  return std::chrono::round<Clock::duration>(std::chrono::duration<double>(seconds));
}

Queueing Config::QueueingFor(uint64_t priority, uint64_t timeout_microseconds) const {
  const inference::ModelDynamicBatching& batching = message_.dynamic_batching();
  if (batching.priority_levels() > 0 && priority > batching.priority_levels()) priority = 0;
  if (priority == 0) priority = batching.default_priority_level();
  Queueing queueing = {.priority = priority > 0 ? priority : Queueing::kDefaultPriority};

  const auto own = batching.priority_queue_policy().find(priority);
  const bool has_own =
      batching.priority_levels() > 0 && own != batching.priority_queue_policy().end();
  const ModelQueuePolicy& policy = has_own ? own->second : batching.default_queue_policy();
  if (policy.max_queue_size() > 0) queueing.max_waiting = policy.max_queue_size();

  // A request's own timeout counts only if the policy allows it, and never extends the policy's.
  uint64_t timeout = policy.default_timeout_microseconds();
  if (policy.allow_timeout_override() && timeout_microseconds > 0 &&
      (timeout == 0 || timeout_microseconds < timeout)) {
    timeout = timeout_microseconds;
  }
  constexpr uint64_t kEffectivelyNever = uint64_t{1} << 50;
  if (timeout > 0 && timeout < kEffectivelyNever &&
      policy.timeout_action() == ModelQueuePolicy::REJECT) {
    queueing.timeout = std::chrono::microseconds(timeout);
  }
  return queueing;
}

}  // namespace ragtime
