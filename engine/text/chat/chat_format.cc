#include "engine/text/chat/chat_format.h"

#include "base/files.h"
#include "base/utf8.h"
#include "engine/text/chat/render.h"

namespace ragtime::text {
namespace {

using jinja::Text;
using jinja::Value;

// A file may have several templates by name, as for tools.
std::optional<std::string> DefaultTemplate(JsonValue given) {
  if (!given.is_array()) return given.is_null() ? std::nullopt : std::optional(given.String());
  for (const JsonValue each : given) {
    if (each["name"].String() == "default") return each["template"].String();
  }
  return std::nullopt;
}

// The template may build a special token from a role, so a role must be a known one.
absl::StatusOr<Value> AsValue(const ChatMessage& message) {
  const std::string role = message.role == "developer" ? "system" : message.role;
  if (role != "system" && role != "user" && role != "assistant")
    return Unsupported(
        "the role {} is not supported: it must be system, developer, user or assistant",
        Quoted(role));
  if (!IsUtf8(message.content)) return Invalid("it is not UTF-8");
  return Value(Value::kDict, {Value("role"), Value(Text(role)), Value("content"),
                              Value(Text(message.content, true))});
}

}  // namespace

absl::StatusOr<ChatFormat> ChatFormat::Read(const ModelFolder& folder) {
  ChatFormat format;
  std::optional<std::string> source;
  for (const char* file : {"special_tokens_map.json", "tokenizer_config.json"}) {
    RAGTIME_RETURN_IF_ERROR(folder.ReadJson(file, [&](JsonValue config) {
      source = DefaultTemplate(config["chat_template"]);
      config.ForEachMember([&](const std::string& key, JsonValue value) {
        const JsonValue token = value.is_object() ? value["content"] : value;
        if (key.ends_with("_token") && token.is_string())
          format.special_tokens_[key] = token.String();
      });
    }));
  }
  if (const std::filesystem::path path = folder.Find("chat_template.jinja"); !path.empty()) {
    RAGTIME_ASSIGN_OR_RETURN(const std::string text, Within("chat_template.jinja", ReadFile(path)));
    source.emplace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  }
  if (!source)
    return absl::NotFoundError(
        "its folder has no chat template. Send a prompt in place of messages");
  RAGTIME_ASSIGN_OR_RETURN(jinja::Node body, Within("its chat template", jinja::Parse(*source)));
  format.template_ = std::make_shared<const jinja::Node>(std::move(body));
  return format;
}

absl::StatusOr<Tokens> ChatFormat::Encode(const Tokenizer& tokenizer,
                                          const std::vector<ChatMessage>& messages) const {
  if (messages.empty()) return Invalid("there are no messages");
  Value::List list;
  for (const ChatMessage& message : messages) {
    RAGTIME_ASSIGN_OR_RETURN(Value value,
                             Within(fmt::format("message {}", list.size()), AsValue(message)));
    list.push_back(std::move(value));
  }
  jinja::Variables variables = {{"messages", Value(std::move(list))},
                                {"add_generation_prompt", Value(true)},
                                {"tools", Value::None()},
                                {"documents", Value::None()}};
  for (const auto& [name, token] : special_tokens_) variables[name] = Value(Text(token));
  RAGTIME_ASSIGN_OR_RETURN(
      const Text prompt,
      Within("the chat template", jinja::Render(*template_, std::move(variables))));
  return Within("the prompt", tokenizer.Encode(prompt.bytes(), prompt.is_users()));
}

}  // namespace ragtime::text
