#include "server/hub/model_files.h"

#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "server/repository/discovery.h"

namespace ragtime::hub {
namespace {

std::vector<std::string> Matching(const Files& files, const std::string& pattern) {
  const RE2 compiled(pattern);
  std::vector<std::string> found;
  for (const std::string& file : files) {
    if (RE2::FullMatch(file, compiled)) found.push_back(file);
  }
  return found;
}

constexpr const char* kOnnxPattern = R"(.*\.onnx)";
constexpr const char* kModulePattern =
    R"(\d+_\w+/(config\.json|model\.safetensors)|sentence_bert_config\.json|)"
    R"(config_sentence_transformers\.json)";

// Optimum finds no task for a folder, nor for the hub's tags for rerankers.
std::string TaskFlag(const std::string& config, const std::vector<std::string>& pooling_files) {
  const auto is_for = [&](const std::string& head) {
    return RE2::PartialMatch(config, R"("architectures":\s*\[\s*"\w*For)" + head + '"');
  };
  if (is_for("SequenceClassification")) return " --task text-classification";
  if (is_for("TokenClassification")) return " --task token-classification";
  const bool is_decoder = is_for("CausalLM") ||
                          RE2::PartialMatch(config, R"("architectures":\s*\[\s*"\w*LMHeadModel")");
  if (is_decoder && pooling_files.empty()) return " --task text-generation-with-past";
  // The architecture cannot tell, since some dense embedders still call themselves masked models.
  if (std::ranges::count(pooling_files, "1_SpladePooling/config.json") > 0)
    return " --task fill-mask";
  return pooling_files.empty() ? "" : " --task feature-extraction";
}

}  // namespace

bool HasOnnxFile(const Files& files) { return !Matching(files, kOnnxPattern).empty(); }

absl::Status NeedsExport(const Reference& reference, const Files& files,
                         const std::string& config) {
  const std::string& name = reference.repository;
  const std::string folder = name.substr(name.find('/') + 1) + "-onnx";
  const std::string revision =
      reference.revision == "main" ? "" : fmt::format(" --revision '{}'", reference.revision);
  // Optimum takes no revision, but it takes the folder that `hf download` prints.
  const std::string model =
      revision.empty() ? name : fmt::format("\"$(hf download --quiet {}{})\"", name, revision);
  const std::vector<std::string> pooling = PoolingFiles(files);
  std::string command =
      fmt::format("optimum-cli export onnx --library-name transformers --model {}{} {}", model,
                  TaskFlag(config, pooling), folder);
  if (!pooling.empty()) {
    command += fmt::format(" && hf download {} {}{} --local-dir {}", name,
                           absl::StrJoin(pooling, " "), revision, folder);
  }
  return Invalid(
      "the repository has no ONNX file. Install optimum-onnx, export the model with `{}`, and "
      "serve "
      "the folder {}",
      command, folder);
}

absl::StatusOr<std::string> ChooseOnnxFile(const Reference& reference, const Files& files) {
  const std::vector<std::string> all = Matching(files, kOnnxPattern);
  const std::string& variant = reference.variant;
  const std::string name = variant.empty() ? "model.onnx" : "model_" + variant + ".onnx";
  for (const std::string& path :
       {variant, "onnx/" + name, name, "onnx/" + variant, "onnx/" + variant + ".onnx"}) {
    if (path.ends_with(".onnx") && files.contains(path)) return path;
  }
  // An encoder stands for itself and its merged decoder.
  for (const std::string& path : {"onnx/encoder_" + name, "encoder_" + name}) {
    if (files.contains(path) && files.contains(MergedDecoderBeside(path))) return path;
  }
  // A repository's only file may be a narrowed one, which must be asked for.
  if (variant.empty() && all.size() == 1 && all[0].find("model_") == std::string::npos)
    return all[0];

  constexpr size_t kMostListed = 30;
  std::vector<std::string> variants;
  for (const std::string& path : absl::MakeSpan(all).subspan(0, kMostListed)) {
    RE2::FullMatch(path, R"((?:onnx/)?model_(\w+)\.onnx)", &variants.emplace_back(path));
  }
  return Invalid("the repository has no {}. Write hf://{}:VARIANT with one of {}{}",
                 variant.empty() ? "model.onnx" : "variant " + Quoted(variant),
                 reference.repository, absl::StrJoin(variants, ", "),
                 all.size() > kMostListed ? " and others" : "");
}

std::vector<std::string> FilesOfModel(const std::string& onnx_file, const Files& files) {
  const std::filesystem::path folder = std::filesystem::path(onnx_file).parent_path();
  const auto prefix = [](const std::filesystem::path& path) {
    return RE2::QuoteMeta((path / "").string());
  };
  // External weights lie in files such as model.onnx_data, model.onnx_data_1 and model.onnx.data.
  std::vector<std::string> wanted = Matching(
      files,
      fmt::format(
          R"(README\.md|{}[._]data\w*|({}|{})({}|(modules|config|generation_config|genai_config|)"
          R"(special_tokens_map|tokenizer|tokenizer_config)\.json|vocab\.txt|chat_template\.jinja))",
          RE2::QuoteMeta(onnx_file), prefix(folder), prefix(folder.parent_path()), kModulePattern));
  wanted.push_back(onnx_file);
  return wanted;
}

std::vector<std::string> PoolingFiles(const Files& files) {
  if (!files.contains("modules.json")) return {};
  std::vector<std::string> wanted = Matching(files, kModulePattern);
  wanted.emplace_back("modules.json");
  return wanted;
}

// A card starts with YAML between two lines of "---". The value is a name, or a list of names.
std::optional<std::string> BaseModelIn(const std::string& card) {
  std::string header, value, name;
  if (!RE2::PartialMatch(card, R"((?s)\A\x{FEFF}?\s*---(.*?\n)---)", &header) ||
      !RE2::PartialMatch(header, R"(\nbase_model:((?:.*\n[ -])*.*))", &value) ||
      !RE2::FullMatch(value, R"re([\s\-\["']*(\w[\w.-]*/\w[\w.-]*)[\s\]"']*(?:#.*)?)re", &name)) {
    return std::nullopt;
  }
  return name;
}

}  // namespace ragtime::hub
