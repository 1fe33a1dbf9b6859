#include "server/repository/companion_files.h"

#include <spdlog/spdlog.h>

#include "absl/strings/str_split.h"
#include "base/files.h"
#include "engine/generation/generator.h"
#include "engine/text/text_model.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;

constexpr absl::string_view kHasNoTokenizer = "ragtime/has-no-tokenizer";

absl::Status TakesNoTexts(const absl::Status& cause) {
  absl::Status status = Error(absl::StatusCode::kFailedPrecondition, "the model takes no texts: {}",
                              MessageOf(cause));
  if (absl::IsNotFound(cause)) status.SetPayload(kHasNoTokenizer, {});
  return status;
}

bool HasTokenizer(const Servable& servable) {
  return !servable.text.status().GetPayload(kHasNoTokenizer).has_value();
}

absl::StatusOr<std::vector<std::string>> ReadLabels(const fs::path& folder, const fs::path& name,
                                                    Fingerprint& fingerprint) {
  if (name.is_absolute() || std::ranges::count(name, "..") > 0) {
    return Invalid("it is not within the model's folder");
  }
  fingerprint.Add(folder / name);
  RAGTIME_ASSIGN_OR_RETURN(const std::string text, ReadFile(folder / name));
  if (text.find('\0') != std::string::npos) {
    return Invalid("it has zero bytes, as UTF-16 does; save it as UTF-8");
  }
  const char line_end = text.find('\n') != std::string::npos ? '\n' : '\r';
  std::vector<std::string> labels;
  for (const absl::string_view line : absl::StrSplit(text, line_end)) {
    labels.push_back(Trimmed(line));
  }
  return labels;
}

}  // namespace

absl::Status LoadCompanionFiles(const ModelSource& source, const fs::path& model_file,
                                Fingerprint& fingerprint, Servable& servable) {
  servable.text = text::TextModel::Load(model_file, source.base_folder, *servable.model,
                                        servable.config.settings(),
                                        [&](const fs::path& file) { fingerprint.Add(file); });
  // The lack of memory may pass, and a later load must then try again.
  if (IsOutOfMemory(servable.text.status())) return servable.text.status();
  if (!servable.text.ok()) servable.text = TakesNoTexts(servable.text.status());

  for (const inference::ModelOutput& output : servable.config.message().output()) {
    if (output.label_filename().empty()) continue;
    absl::StatusOr<std::vector<std::string>> labels =
        Within("label_filename " + Quoted(output.label_filename()),
               ReadLabels(source.OwnFolder(), output.label_filename(), fingerprint));
    if (!labels.ok()) {
      spdlog::warn("{}: output {:?} cannot be classified: {}", source.name, output.name(),
                   MessageOf(labels.status()));
    }
    servable.labels[output.name()] = std::make_shared<const Labels>(std::move(labels));
  }
  return absl::OkStatus();
}

void LogTextModel(const ModelSource& source, const Servable& servable) {
  if (servable.generator.ok())
    return spdlog::info("{}: {}", source.name, (*servable.generator)->ToString());
  if (!HasTokenizer(servable) || source.is_part) return;
  if (!servable.text.ok()) {
    return spdlog::warn("{}: {}", source.name, MessageOf(servable.text.status()));
  }
  const text::TextModel& model = **servable.text;
  if (!source.base_folder.empty() && !model.classifier.ok()) {
    spdlog::info("{}: has no pooling files, so it uses those of its base model, {}", source.name,
                 source.base_name);
  }
  spdlog::info("{}: {}", source.name, model.ToString());
}

absl::Status CheckStillTakesTexts(const Servable& served, const Servable& loaded) {
  if (served.generator.ok() && loaded.generator.ok()) {
    const Generator &before = **served.generator, &now = **loaded.generator;
    if (before.chat.ok() && !now.chat.ok() && !absl::IsNotFound(now.chat.status()))
      return now.chat.status();
  }
  if (!served.text.ok() || !HasTokenizer(loaded)) return absl::OkStatus();
  RAGTIME_RETURN_IF_ERROR(loaded.text.status());
  const text::TextModel& before = **served.text;
  const text::TextModel& now = **loaded.text;
  // Other codes say that the new model is of another kind.
  if (before.embedder.ok() && absl::IsInvalidArgument(now.embedder.status())) {
    return now.embedder.status();
  }
  if (before.classifier.ok() && absl::IsInvalidArgument(now.classifier.status())) {
    return now.classifier.status();
  }
  return absl::OkStatus();
}

}  // namespace ragtime
