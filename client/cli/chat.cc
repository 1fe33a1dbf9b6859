#include "client/cli/chat.h"

#include <unistd.h>

#include <cstdio>
#include <iostream>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/utf8.h"

namespace ragtime::cli {
namespace {

v1::GenerateRequest RequestFor(const ChatOptions& options) {
  v1::GenerateRequest request;
  request.set_model(options.model);
  request.set_version(options.version);
  if (options.max_tokens) request.set_max_tokens(*options.max_tokens);
  if (options.temperature) request.set_temperature(*options.temperature);
  if (options.top_p) request.set_top_p(*options.top_p);
  if (options.seed) request.set_seed(*options.seed);
  for (const std::string& stop : options.stops) request.add_stop(stop);
  request.set_cache_salt(options.cache_salt);
  return request;
}

void AddMessage(const char* role, const std::string& content, v1::GenerateRequest& request) {
  v1::ChatMessage& message = *request.add_messages();
  message.set_role(role);
  message.set_content(content);
}

// A model can be talked into writing control characters, which a terminal would obey.
std::string ForTerminal(const std::string& text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool is_high_control =
        byte == 0xC2 && i + 1 < text.size() && static_cast<uint8_t>(text[i + 1]) < 0xA0;
    if (is_high_control) ++i;
    const bool is_control =
        is_high_control || byte == 0x7F || (byte < ' ' && byte != '\n' && byte != '\t');
    shown += is_control ? fmt::format("\\x{:02x}", static_cast<uint8_t>(text[i]))
                        : std::string(1, text[i]);
  }
  return shown;
}

absl::Status Answer(const client::Client& client, const ChatOptions& options,
                    const std::string& message, v1::GenerateRequest& request) {
  if (!IsUtf8(message)) return Invalid("the message is not UTF-8");
  if (options.is_raw) {
    request.set_text(message);
  } else {
    AddMessage("user", message, request);
  }
  const bool is_terminal = isatty(STDOUT_FILENO) == 1;
  const auto print = [&](const v1::GenerateResponse& part) {
    fmt::print("{}", is_terminal ? ForTerminal(part.text()) : part.text());
    return std::fflush(stdout) == 0;
  };
  RAGTIME_ASSIGN_OR_RETURN(const v1::GenerateResponse answer, client.Generate(request, print));
  fmt::print("\n");
  std::fflush(stdout);
  if (answer.finish_reason() == "length")
    fmt::print(stderr, "ragtime: the answer reached its limit of {} tokens\n",
               answer.tokens_size());
  if (!options.is_raw) AddMessage("assistant", answer.text(), request);
  return absl::OkStatus();
}

}  // namespace

absl::Status Chat(const client::Client& client, const ChatOptions& options) {
  v1::GenerateRequest request = RequestFor(options);
  if (!options.system.empty()) AddMessage("system", options.system, request);
  if (!options.words.empty())
    return Answer(client, options, absl::StrJoin(options.words, " "), request);
  const bool asks = isatty(STDIN_FILENO) == 1;
  for (std::string line;;) {
    if (asks) fmt::print(stderr, "> ");
    if (!std::getline(std::cin, line)) return absl::OkStatus();
    if (const std::string message = Trimmed(line); !message.empty())
      RAGTIME_RETURN_IF_ERROR(Answer(client, options, message, request));
  }
}

}  // namespace ragtime::cli
