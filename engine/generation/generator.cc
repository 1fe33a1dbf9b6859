#include "engine/generation/generator.h"

#include "base/status.h"
#include "engine/model/tokenizer_files.h"

namespace ragtime {
namespace {

absl::StatusOr<std::shared_ptr<const text::Tokenizer>> FindTokenizer(
    const Generator::Source& source, const text::ModelFolder& folder) {
  if (source.text != nullptr)
    return std::shared_ptr<const text::Tokenizer>(source.text, source.text->tokenizer.get());
  const std::filesystem::path path = folder.Find("tokenizer.json");
  if (path.empty())
    return Invalid("the model has no tokenizer.json, and so takes and gives only ids");
  struct Owner {
    Charge memory;
    std::unique_ptr<const text::Tokenizer> tokenizer;
  };
  const auto owner = std::make_shared<Owner>(Owner{Charge(source.host.weight_budget)});
  RAGTIME_ASSIGN_OR_RETURN(
      owner->tokenizer,
      Within("tokenizer.json", text::LoadTokenizer(path, /*lowercases=*/false, owner->memory)));
  return std::shared_ptr<const text::Tokenizer>(owner, owner->tokenizer.get());
}

// The setting can only shorten the context that the model's files give.
absl::StatusOr<int64_t> FindContextLength(const Generator::Source& source,
                                          const GenerationConfig& config,
                                          const text::ModelFolder& folder) {
  text::TextRules rules = {.max_length = config.context_length};
  if (!rules.max_length) {
    RAGTIME_ASSIGN_OR_RETURN(rules, text::TextRules::Read(folder));
  }
  rules.LimitLength(source.settings.max_length);
  if (rules.max_length) return std::min<int64_t>(*rules.max_length, INT32_MAX);
  return Invalid(
      "its folder does not say how long its context is, so it needs the setting max_length");
}

absl::Status AttachEncoder(const Generator::Source& source, Generator& generator) {
  if (generator.decoder->needs_encoder() != source.is_encoder) {
    if (source.is_encoder) return Invalid("its decoder does not take encoder_hidden_states");
    return Invalid("it needs its encoder. Serve their folder, and use the folder's name");
  }
  if (!source.is_encoder) return absl::OkStatus();
  if (!generator.config.decoder_start_id)
    return Invalid("its configuration has no decoder_start_token_id");
  generator.encoder = source.model;
  generator.encoder_text = source.text;
  const std::vector<TensorSpec>& inputs = source.model->signature().inputs;
  if (source.text != nullptr || (inputs.size() == 1 && kFloats.Has(inputs[0].dtype)))
    return absl::OkStatus();
  return Invalid("its encoder takes neither texts nor just one input of floats");
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Generator>> Generator::Load(const Source& source) {
  const text::ModelFolder folder(FoldersAround(source.decoder_file), source.watch);
  Generator generator = {.tokenizer = FindTokenizer(source, folder),
                         .chat = text::ChatFormat::Read(folder)};
  if (IsOutOfMemory(generator.tokenizer.status())) return generator.tokenizer.status();
  RAGTIME_ASSIGN_OR_RETURN(generator.config, GenerationConfig::Read(folder));
  RAGTIME_ASSIGN_OR_RETURN(const int64_t context_length,
                           FindContextLength(source, generator.config, folder));
  RAGTIME_ASSIGN_OR_RETURN(generator.decoder,
                           Decoder::Build(source.decoder_graph, source.settings, context_length,
                                          source.host, source.weights));
  RAGTIME_RETURN_IF_ERROR(generator.config.CheckIds(generator.decoder->vocabulary_size));
  RAGTIME_RETURN_IF_ERROR(AttachEncoder(source, generator));
  return std::make_shared<const Generator>(std::move(generator));
}

std::string Generator::ToString() const {
  std::string text = fmt::format("generates{}, in a context of {} tokens",
                                 takes_features() ? " from features"
                                 : chat.ok()      ? " and chats"
                                                  : "",
                                 decoder->context_length);
  if (!chat.ok() && !absl::IsNotFound(chat.status()))
    text += fmt::format(". It cannot chat: {}", MessageOf(chat.status()));
  if (!decoder->has_pages())
    text += ". Each step copies its whole cache, which is slow, since " + decoder->why_no_pages;
  if (!decoder->can_be_cut())
    text += ". A prompt runs whole, and without the prefix cache, since " + decoder->why_not_cut;
  if (config.beams > 1)
    text +=
        fmt::format(". It ignores num_beams={}, since Ragtime has no beam search", config.beams);
  return text;
}

int64_t Generator::weight_bytes() const {
  return decoder->step->plan().weight_bytes() +
         (decoder->cross != nullptr ? decoder->cross->plan().weight_bytes() : 0);
}

}  // namespace ragtime
