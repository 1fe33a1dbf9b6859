// Any bytes as a chat template, a zero byte and a user's message.

#include "engine/text/chat/render.h"
#include "engine/text/tokenizer/tokenizer.h"
#include "tests/fuzz/scratch.h"

namespace ragtime::fuzz {
namespace {

using text::jinja::Value;

void CheckTemplate(std::string_view bytes) {
  const size_t end = std::min(bytes.find('\0'), bytes.size());
  const absl::StatusOr<text::jinja::Node> body = text::jinja::Parse(bytes.substr(0, end));
  ExpectReason(body.status());
  if (!body.ok()) return;
  const text::jinja::Text content(text::RepairUtf8(bytes.substr(end)), /*is_users=*/true);
  const auto message = [&](const char* role) {
    return Value(Value::kDict, {Value("role"), Value(role), Value("content"), Value(content)});
  };
  const absl::StatusOr<text::jinja::Text> prompt = text::jinja::Render(
      *body, {{"messages", Value(Value::List{message("system"), message("user")})},
              {"add_generation_prompt", Value(true)},
              {"eos_token", Value("</s>")},
              {"tools", Value::None()}});
  ExpectReason(prompt.status());
  Expect(!prompt.ok() || prompt->is_users().size() == prompt->size(), "each byte has its owner");
}

}  // namespace
}  // namespace ragtime::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ragtime::fuzz::CheckTemplate(ragtime::fuzz::Text(data, size));
  return 0;
}
