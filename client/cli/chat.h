#ifndef RAGTIME_CLIENT_CLI_CHAT_H_
#define RAGTIME_CLIENT_CLI_CHAT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/client.h"

namespace ragtime::cli {

struct ChatOptions {
  std::string model;
  std::string version;
  std::vector<std::string> words;  // Together they are one message.
  std::string system;
  bool is_raw = false;  // Whether a message is a plain prompt, with no template and no history.
  std::optional<uint32_t> max_tokens;
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<uint64_t> seed;
  std::vector<std::string> stops;
  std::string cache_salt;
};

// `ragtime chat`. It prints each answer as it comes. Without words, each line of standard input is
// the next message of one conversation.
absl::Status Chat(const client::Client& client, const ChatOptions& options);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_CHAT_H_
