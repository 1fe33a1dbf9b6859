#include "engine/model/tokenizer_files.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Returns null if `object` is not an object, or lacks the key.
const json& Field(const json& object, const char* key) {
  static const json kNull;
  const auto found = object.find(key);
  return found != object.end() ? *found : kNull;
}

std::optional<int64_t> IdOf(const json& value) {
  if (!value.is_number_unsigned()) return std::nullopt;
  return value.get<int64_t>();
}

// A token is written as its text, or as an object that has the text as its "content".
std::string TextOf(const json& token) {
  const json& text = token.is_object() ? Field(token, "content") : token;
  return text.is_string() ? text.get<std::string>() : "";
}

class FolderReader {
 public:
  explicit FolderReader(std::vector<fs::path> files) : files_(std::move(files)) {}

  // The tokenizer's files come first, since config.json often has a default that is wrong.
  SpecialTokens Read() && {
    ReadNames(ReadJson("special_tokens_map.json"));
    ReadNames(ReadJson("tokenizer_config.json"));
    // These files are large, so they are read only for what the small ones do not say.
    if (LacksIds()) ReadTokenizer(ReadJson("tokenizer.json"));
    if (LacksIds()) ReadVocabulary(ReadText("vocab.txt"));
    for (const auto& [role, text] : texts_) {
      if (const auto id = ids_.find(text); id != ids_.end()) Note(role, id->second);
    }
    ReadConfig(ReadJson("config.json"));
    ReadConfig(ReadJson("generation_config.json"));
    return std::move(tokens_);
  }

 private:
  static constexpr const char* kRoles[] = {"pad", "sep", "cls", "bos", "eos", "decoder_start"};

  void Note(const std::string& role, std::optional<int64_t> id) {
    if (!id) return;
    if (role == "pad") {
      if (!tokens_.padding) tokens_.padding = id;
      return;
    }
    if (role == "sep" && !tokens_.separator) tokens_.separator = id;
    if (role == "sep" || role == "eos") {
      tokens_.ends.insert(*id);
    } else {
      tokens_.starts.insert(*id);
    }
  }

  bool LacksIds() const {
    const auto lacks_id = [&](const auto& entry) { return !ids_.contains(entry.second); };
    return texts_.empty() || std::ranges::any_of(texts_, lacks_id);
  }

  void ReadNames(const json& file) {
    for (const std::string role : kRoles) {
      const std::string text = TextOf(Field(file, (role + "_token").c_str()));
      if (!text.empty()) texts_[role] = text;
    }
    for (const auto& entry : Field(file, "added_tokens_decoder").items()) {
      if (int64_t id = 0; absl::SimpleAtoi(entry.key(), &id)) ids_[TextOf(entry.value())] = id;
    }
  }

  void ReadTokenizer(const json& file) {
    for (const json& token : Field(file, "added_tokens")) {
      if (const std::optional<int64_t> id = IdOf(Field(token, "id"))) ids_[TextOf(token)] = *id;
    }
    if (!texts_.contains("pad")) Note("pad", IdOf(Field(Field(file, "padding"), "pad_id")));

    // BertProcessing and RobertaProcessing give ["[SEP]", 102]. TemplateProcessing lists the pieces
    // of a pair, among which the separator follows the first text.
    const json& processor = Field(file, "post_processor");
    for (const char* role : {"sep", "cls"}) {
      const json& token = Field(processor, role);
      if (token.is_array() && token.size() == 2) Note(role, IdOf(token[1]));
    }
    const char* role = "cls";
    for (const json& piece : Field(processor, "pair")) {
      const std::string text = TextOf(Field(Field(piece, "SpecialToken"), "id"));
      if (const auto id = ids_.find(text); id != ids_.end()) Note(role, id->second);
      if (piece.contains("Sequence")) role = "sep";
    }
  }

  // A token's id is the number of its line. The names are BERT's, unless another file gave some.
  void ReadVocabulary(const std::string& file) {
    if (file.empty()) return;
    if (texts_.empty()) texts_ = {{"pad", "[PAD]"}, {"sep", "[SEP]"}, {"cls", "[CLS]"}};
    int64_t id = 0;
    for (const absl::string_view line : absl::StrSplit(file, '\n')) {
      const std::string token = Trimmed(line);
      for (const auto& [role, text] : texts_) {
        if (text == token) ids_.try_emplace(text, id);
      }
      ++id;
    }
  }

  void ReadConfig(const json& file) {
    for (const std::string role : kRoles) {
      // A model may have a list of ids that end a text. One number iterates as a list of itself.
      for (const json& id : Field(file, (role + "_token_id").c_str())) Note(role, IdOf(id));
    }
    const std::optional<int64_t> types = IdOf(Field(file, "type_vocab_size"));
    if (types && *types < 2) tokens_.pairs_have_types = false;
  }

  // Returns an empty string if there is no such file.
  std::string ReadText(const char* name) {
    for (const fs::path& file : files_) {
      if (std::error_code error; file.filename() != name || !fs::is_regular_file(file, error))
        continue;
      absl::StatusOr<std::string> text = Within(name, ReadFile(file));
      tokens_.read_error.Update(text.status());
      return std::move(text).value_or("");
    }
    return "";
  }

  json ReadJson(const char* name) {
    std::string text = ReadText(name);
    if (text.empty()) return nullptr;
    // Python writes these numbers, which JSON lacks.
    absl::StrReplaceAll({{"-Infinity", "null"}, {"Infinity", "null"}, {"NaN", "null"}}, &text);
    const auto all_but_the_vocabulary = [](int depth, json::parse_event_t event, json& key) {
      return depth != 1 || event != json::parse_event_t::key || key != "model";
    };
    json file = json::parse(text, all_but_the_vocabulary, /*allow_exceptions=*/false,
                            /*ignore_comments=*/true);
    if (file.is_discarded()) tokens_.read_error.Update(Invalid("{} is not valid JSON", name));
    return file;
  }

  const std::vector<fs::path> files_;
  std::map<std::string, std::string> texts_;  // By role.
  std::map<std::string, int64_t> ids_;        // By text.
  SpecialTokens tokens_;
};

}  // namespace

std::vector<fs::path> FoldersAround(const fs::path& model_file) {
  std::error_code error;
  std::vector<fs::path> folders = {
      fs::absolute(model_file, error).lexically_normal().parent_path()};
  const std::string folder_name = folders[0].filename().string();
  if (int64_t version = 0; folder_name == "onnx" || absl::SimpleAtoi(folder_name, &version)) {
    folders.push_back(folders[0].parent_path());
  }
  return folders;
}

std::vector<fs::path> TokenizerFiles(const fs::path& model_file) {
  std::vector<fs::path> files;
  for (const fs::path& folder : FoldersAround(model_file)) {
    for (const char* name : {"config.json", "generation_config.json", "special_tokens_map.json",
                             "tokenizer.json", "tokenizer_config.json", "vocab.txt"}) {
      files.push_back(folder / name);
    }
  }
  return files;
}

SpecialTokens ReadSpecialTokens(const fs::path& model_file) {
  return FolderReader(TokenizerFiles(model_file)).Read();
}

}  // namespace ragtime
