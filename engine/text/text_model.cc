#include "engine/text/text_model.h"

#include "base/files.h"
#include "engine/model/tokenizer_files.h"

namespace ragtime::text {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<const Tokenizer>> LoadTokenizer(const fs::path& path,
                                                               bool lowercases, Charge& memory) {
  std::error_code error;
  const auto size = static_cast<int64_t>(file_size(path, error));
  if (error) return Invalid("{}", error.message());
  RAGTIME_RETURN_IF_ERROR(memory.Resize(3 * size));  // The string grows as the file is read.
  RAGTIME_ASSIGN_OR_RETURN(const std::string json, ReadFile(path));
  // This estimate is generous enough to cover the file and the vocabulary too.
  RAGTIME_ASSIGN_OR_RETURN(const int64_t parsed, JsonDocument::ParsedSize(json));
  RAGTIME_RETURN_IF_ERROR(memory.Resize(parsed));
  RAGTIME_ASSIGN_OR_RETURN(std::unique_ptr<const Tokenizer> tokenizer,
                           Tokenizer::Parse(json, lowercases));
  RAGTIME_RETURN_IF_ERROR(memory.Resize(tokenizer->EstimateBytes()));
  return tokenizer;
}

absl::StatusOr<std::shared_ptr<const TextModel>> TextModel::Load(const fs::path& model_file,
                                                                 const fs::path& base_folder,
                                                                 const Model& model,
                                                                 const Settings& settings,
                                                                 const ModelFolder::Watch& watch) {
  std::vector<fs::path> folders = FoldersAround(model_file);
  const ModelFolder own(folders, watch);
  const fs::path path = own.Find("tokenizer.json");
  if (path.empty()) return absl::NotFoundError("there is no tokenizer.json beside its file");

  const Signature& signature = model.signature();
  absl::StatusOr<Classifier> classifier = Classifier::Load(own, signature);
  // A classifier may have been trained from an embedding model, whose files then do not apply.
  if (!base_folder.empty() && !classifier.ok()) folders.push_back(base_folder);
  const ModelFolder folder(folders, watch);
  RAGTIME_RETURN_IF_ERROR(signature.CheckBatchAxes());
  RAGTIME_ASSIGN_OR_RETURN(TextRules rules, TextRules::Read(folder));
  RAGTIME_ASSIGN_OR_RETURN(TokenInputs inputs, TokenInputs::For(signature, rules.first_position));
  if (settings.max_length) rules.max_length = settings.max_length;
  rules.LimitLength(signature.max_length);
  rules.LimitLength(inputs.fixed_length());
  rules.truncates = settings.truncate;
  if (!settings.prompt_name.empty()) rules.default_prompt_name = settings.prompt_name;
  RAGTIME_RETURN_IF_ERROR(Within("setting \"prompt_name\"", rules.Prompt(std::nullopt).status()));

  Charge memory(model.plan().target().weight_budget);
  RAGTIME_ASSIGN_OR_RETURN(std::unique_ptr<const Tokenizer> tokenizer,
                           Within("tokenizer.json", LoadTokenizer(path, rules.lowercases, memory)));
  absl::StatusOr<Embedder> embedder = Embedder::Load(folder, model, settings);
  return std::make_shared<const TextModel>(
      TextModel{std::move(tokenizer), std::move(rules), std::move(inputs), std::move(embedder),
                SparseEmbedder::Load(folder, signature), std::move(classifier), std::move(memory)});
}

TextModel::Cost TextModel::CostOf(const TextBatch& batch) const {
  constexpr int64_t kBytesPerText = 1 << 10;  // For its tensors, apart from their elements.
  const int64_t prompt = std::ssize(rules.Prompt(batch.options.prompt_name).value_or(""));
  const int64_t inserted = tokenizer->CountInserted(/*is_pair=*/true);
  const bool runs_model = batch.options.runs_model;
  const int64_t most_tokens = runs_model ? rules.max_length.value_or(INT64_MAX) : INT64_MAX;
  const int64_t per_token = sizeof(Token) + (runs_model ? inputs.bytes_per_token() : 0);
  // A longer text is refused before it takes any memory.
  const auto size_of = [](std::string_view text) {
    return std::ssize(text) > Tokenizer::kMaxTextBytes ? 0 : std::ssize(text);
  };

  Cost cost;
  for (const TextInput& input : batch.inputs) {
    const int64_t bytes = input.ids
                              ? std::ssize(*input.ids)
                              : prompt + size_of(input.text) + size_of(input.pair.value_or(""));
    // Even a text that is spelled in bytes has hardly more tokens than bytes.
    const int64_t tokens =
        inputs.fixed_length().value_or(0) + std::min(bytes + inserted + 3, most_tokens);
    cost.text_bytes += bytes + inserted;
    cost.kept_bytes += kBytesPerText + tokens * per_token;
    cost.scratch_bytes = std::max(cost.scratch_bytes, bytes * Tokenizer::kScratchPerByte);
  }
  return cost;
}

TextModel::Task TextModel::task() const {
  if (!classifier.ok() && embedder.ok()) return Task::kEmbedding;
  if (!classifier.ok()) return sparse_embedder.ok() ? Task::kSparseEmbedding : Task::kNone;
  if (classifier->labels_tokens) return Task::kTokenClassification;
  return classifier->labels.size() == 1 ? Task::kReranking : Task::kClassification;
}

std::string TextModel::ToString() const {
  std::string text = "takes texts";
  if (rules.max_length) text += fmt::format(" of up to {} tokens", *rules.max_length);
  switch (task()) {
    case Task::kNone:
      return fmt::format("{}, but {}", text, MessageOf(embedder.status()));
    case Task::kEmbedding:
      return fmt::format("{}, and gives vectors of {} ({})", text, embedder->width(),
                         embedder->ToString());
    case Task::kSparseEmbedding:
      return text + ", and gives sparse vectors (splade)";
    case Task::kReranking:
      return text + ", and gives each a score";
    default:
      return fmt::format("{}, and gives each {} one of {} labels", text,
                         classifier->labels_tokens ? "token" : "text", classifier->labels.size());
  }
}

}  // namespace ragtime::text
