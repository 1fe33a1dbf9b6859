#ifndef RAGTIME_ENGINE_TEXT_TOKEN_INPUTS_H_
#define RAGTIME_ENGINE_TEXT_TOKEN_INPUTS_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/signature.h"
#include "engine/text/tokenizer/token.h"

namespace ragtime::text {

// Makes a model's inputs from the tokens of texts.
class TokenInputs {
 public:
  // Fails if the model needs an input that a text does not give. `first_position` is that of a
  // text's first token, for a model that takes position_ids.
  static absl::StatusOr<TokenInputs> For(const Signature& signature, int64_t first_position);

  // If the model takes only one length, this is it, and shorter texts are padded.
  std::optional<int64_t> fixed_length() const { return fixed_length_; }
  int64_t bytes_per_token() const { return std::ssize(inputs_) * int64_t{sizeof(int64_t)}; }

  // Returns a list for each of the model's inputs, as ItemsFromSequences takes them.
  std::vector<std::vector<Tensor>> Sequences(const std::vector<Tokens>& texts) const;

 private:
  enum class Role {
    kIds,
    kTypes,
    kPositions,
    kOnesAtTokens,
    kOnesAtPadding,
    kLength,
    kEmptyCache,
    kDefault
  };

  struct Input {
    Role role;
    DType dtype;
    Shape shape;  // Of an empty cache.
  };

  static std::optional<Role> RoleOf(const Signature& signature, int input);
  int64_t ValueAt(Role role, const Tokens& tokens, int64_t position) const;
  Tensor SequenceOf(const Input& input, const Tokens& tokens) const;

  std::vector<Input> inputs_;
  std::optional<int64_t> fixed_length_;
  int64_t padding_id_ = 0;
  int64_t first_position_ = 0;
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKEN_INPUTS_H_
