#ifndef RAGTIME_ENGINE_TEXT_CHAT_RENDER_H_
#define RAGTIME_ENGINE_TEXT_CHAT_RENDER_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "engine/text/chat/parser.h"

namespace ragtime::text::jinja {

using Variables = std::map<std::string, Value, std::less<>>;

// Runs a parsed template. Its time, its memory and its stack are bounded, whatever it does.
absl::StatusOr<Text> Render(const Node& body, Variables variables);

}  // namespace ragtime::text::jinja

#endif  // RAGTIME_ENGINE_TEXT_CHAT_RENDER_H_
