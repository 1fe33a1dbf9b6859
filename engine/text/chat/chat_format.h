#ifndef RAGTIME_ENGINE_TEXT_CHAT_CHAT_FORMAT_H_
#define RAGTIME_ENGINE_TEXT_CHAT_CHAT_FORMAT_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/text/model_folder.h"
#include "engine/text/tokenizer/tokenizer.h"

namespace ragtime::text {

namespace jinja {
struct Node;
}

struct ChatMessage {
  std::string role;
  std::string content;
};

// A model's chat template, which turns messages into a prompt as apply_chat_template does in
// transformers. It is immutable and thread-safe.
class ChatFormat {
 public:
  // Fails with NOT_FOUND if the folder has no template.
  static absl::StatusOr<ChatFormat> Read(const ModelFolder& folder);

  // Returns the prompt for the assistant's next message. A special token within a message stays
  // text, so that no user can speak as another role.
  absl::StatusOr<Tokens> Encode(const Tokenizer& tokenizer,
                                const std::vector<ChatMessage>& messages) const;

 private:
  std::shared_ptr<const jinja::Node> template_;
  std::map<std::string, std::string> special_tokens_;  // By their names, such as "bos_token".
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_CHAT_CHAT_FORMAT_H_
