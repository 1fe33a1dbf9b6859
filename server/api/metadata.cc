#include "server/api/metadata.h"

#include <algorithm>

#include "base/status.h"
#include "engine/generation/generator.h"
#include "engine/model/fill_in.h"
#include "engine/text/text_model.h"

namespace ragtime::metadata {
namespace {

v1::Port& EncodeSpec(const TensorSpec& spec, v1::Port& message) {
  message.set_name(spec.name);
  message.set_datatype(std::string(DTypeName(spec.dtype)));
  const Shape shape = spec.SequenceShape();
  if (spec.has_rank) message.mutable_shape()->mutable_sizes()->Add(shape.begin(), shape.end());
  message.set_sequence_axis(spec.SequenceAxisWithinSequence().value_or(-1) + 1);
  return message;
}

void EncodeSpec(const TensorSpec& spec, inference::ModelMetadataResponse::TensorMetadata& message) {
  message.set_name(spec.name);
  message.set_datatype(std::string(DTypeName(spec.dtype)));
  message.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  // The protocol has no way to say that the rank is unknown.
  if (!spec.has_rank) message.add_shape(TensorSpec::kDynamic);
}

// Lists the tensors in the order of the configuration's entries, since Triton's clients often pick
// them by position.
void EncodeSpecs(const std::vector<TensorSpec>& specs, const auto& entries, auto& messages) {
  const auto place = [&](const TensorSpec& spec) {
    const auto name_of = [](const auto& entry) { return entry.name(); };
    return std::ranges::find(entries, spec.name, name_of) - entries.begin();
  };
  std::vector<TensorSpec> sorted = specs;
  std::ranges::stable_sort(sorted, {}, place);
  for (const TensorSpec& spec : sorted) EncodeSpec(spec, *messages.Add());
}

void EncodeAbility(const text::TextModel& model, v1::TextAbility& message) {
  constexpr const char* kTasks[] = {"",          "sparse-embedding", "embedding",
                                    "reranking", "classification",   "token-classification"};
  message.set_task(kTasks[static_cast<int>(model.task())]);
  message.set_max_length(model.rules.max_length.value_or(0));
  if (model.classifier.ok()) {
    for (const std::string& label : model.classifier->labels) message.add_labels(label);
  }
  for (const auto& [name, prompt] : model.rules.prompts) message.add_prompt_names(name);
  message.set_summary(model.ToString());
}

// Adds a row for each version, and for each model that has no version.
void AddModelRows(const std::map<std::string, Repository::Entry>& entries, bool only_ready,
                  auto& rows) {
  for (const auto& [name, entry] : entries) {
    const absl::string_view reason = entry.status.message();
    std::vector<std::string> versions;
    for (const auto& [number, servable] : entry.versions) versions.push_back(servable->version);
    if (versions.empty() && !only_ready) versions.emplace_back();
    for (const std::string& version : versions) {
      auto& row = *rows.Add();
      row.set_name(name);
      row.set_version(version);
      row.set_state(entry.state());
      row.set_reason(reason.data(), reason.size());
    }
  }
}

}  // namespace

void ServerMetadata(inference::ServerMetadataResponse& reply) {
  reply.set_name("ragtime");
  reply.set_version(RAGTIME_VERSION);
  for (const char* name : {"binary_tensor_data", "classification", "model_configuration",
                           "model_repository", "schedule_policy", "sequence", "statistics"}) {
    reply.add_extensions(name);
  }
}

absl::Status Describe(ServerState& state, const v1::DescribeRequest& request,
                      v1::DescribeResponse& reply) {
  RAGTIME_ASSIGN_OR_RETURN(const auto servable,
                           state.repository.Find(request.model(), request.version()));
  const Signature& signature = servable->model->signature();
  reply.set_model(servable->name);
  reply.set_version(servable->version);
  for (const TensorSpec& spec : signature.inputs) {
    EncodeSpec(spec, *reply.add_inputs()).set_optional(CanFillIn(spec));
  }
  for (const TensorSpec& spec : signature.outputs) {
    v1::Port& port = EncodeSpec(spec, *reply.add_outputs());
    const auto labels = servable->labels.find(spec.name);
    if (labels == servable->labels.end() || !labels->second->ok()) continue;
    for (const std::string& label : **labels->second) port.add_labels(label);
  }
  reply.set_max_length(signature.max_length.value_or(0));
  reply.set_takes_chunks(servable->model->state().kind != StateSpec::kNone);
  reply.set_needs_sequence_id(servable->config.settings().needs_sequence_id);
  if (servable->text.ok()) EncodeAbility(**servable->text, *reply.mutable_texts());
  if (!servable->generator.ok()) return absl::OkStatus();
  const Generator& generator = **servable->generator;
  v1::GenerationAbility& ability = *reply.mutable_generation();
  ability.set_context_length(generator.decoder->context_length);
  ability.set_chats(generator.chat.ok() && generator.tokenizer.ok());
  ability.set_takes_features(generator.takes_features());
  ability.set_summary(generator.ToString());
  return absl::OkStatus();
}

absl::Status ListModels(ServerState& state, const v1::ListModelsRequest& /*request*/,
                        v1::ListModelsResponse& reply) {
  AddModelRows(state.repository.List(), false, *reply.mutable_models());
  return absl::OkStatus();
}

absl::Status ModelMetadata(ServerState& state, const inference::ModelMetadataRequest& request,
                           inference::ModelMetadataResponse& reply) {
  RAGTIME_ASSIGN_OR_RETURN(const auto servable,
                           state.repository.Find(request.name(), request.version()));
  reply.set_name(servable->name);
  auto entries = state.repository.List();
  for (const auto& [number, other] : entries[servable->name].versions) {
    if (request.version().empty() || other == servable) reply.add_versions(other->version);
  }
  reply.set_platform(servable->config.is_ensemble() ? "ensemble" : "onnx_onnxv1");
  const Signature& signature = servable->config_signature.signature();
  EncodeSpecs(signature.inputs, servable->config.message().input(), *reply.mutable_inputs());
  EncodeSpecs(signature.outputs, servable->config.message().output(), *reply.mutable_outputs());
  return absl::OkStatus();
}

absl::Status ModelConfig(ServerState& state, const inference::ModelConfigRequest& request,
                         inference::ModelConfigResponse& reply) {
  RAGTIME_ASSIGN_OR_RETURN(const auto servable,
                           state.repository.Find(request.name(), request.version()));
  *reply.mutable_config() = servable->config.message();
  servable->config_signature.Complete(*reply.mutable_config());
  // Triton's tools send ids only to a model that shows this field.
  if (servable->config.settings().needs_sequence_id) {
    const auto idle_time =
        std::chrono::round<std::chrono::microseconds>(servable->config.idle_time());
    reply.mutable_config()->mutable_sequence_batching()->set_max_sequence_idle_microseconds(
        idle_time.count());
  }
  return absl::OkStatus();
}

absl::Status ModelStatistics(ServerState& state, const inference::ModelStatisticsRequest& request,
                             inference::ModelStatisticsResponse& reply) {
  if (!request.name().empty()) {
    RAGTIME_RETURN_IF_ERROR(state.repository.Find(request.name(), request.version()).status());
  }
  const auto matches = [](const std::string& asked, const std::string& own) {
    return asked.empty() || asked == own;
  };
  for (const auto& [name, entry] : state.repository.List()) {
    for (const auto& [number, servable] : entry.versions) {
      if (!matches(request.name(), name) || !matches(request.version(), servable->version))
        continue;
      inference::ModelStatistics& statistics = *reply.add_model_stats();
      statistics = state.metrics.For(name, servable->version)->Statistics();
      inference::MemoryUsage& memory = *statistics.add_memory_usage();
      memory.set_type("CPU");
      memory.set_byte_size(servable->model->plan().weight_bytes());
    }
  }
  return absl::OkStatus();
}

void RepositoryIndex(const Repository& repository, const std::set<std::string>& on_disk,
                     const inference::RepositoryIndexRequest& request,
                     inference::RepositoryIndexResponse& reply) {
  std::map<std::string, Repository::Entry> entries = repository.List();
  std::erase_if(entries, [&](const auto& entry) {
    const bool was_unloaded = absl::IsNotFound(entry.second.status);
    return was_unloaded && !on_disk.contains(entry.first);
  });
  AddModelRows(entries, request.ready(), *reply.mutable_models());
  if (request.ready()) return;
  // As in Triton, a model that was never loaded has a name, and no version or state.
  for (const std::string& name : on_disk) {
    if (!entries.contains(name)) reply.add_models()->set_name(name);
  }
}

}  // namespace ragtime::metadata
