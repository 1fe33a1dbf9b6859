#include "engine/text/token_inputs.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime::text {

std::optional<TokenInputs::Role> TokenInputs::RoleOf(const Signature& signature, int input) {
  const TensorSpec& spec = signature.inputs[input];
  const auto mask = std::ranges::find(signature.masks, input, &Mask::input);
  const auto is_mask = [&](Mask::Kind kind) {
    return mask != signature.masks.end() && mask->is_certain && mask->kind == kind;
  };
  const size_t rank = spec.SequenceShape().size();
  if (spec.is_past && spec.sequence_axis) return Role::kEmptyCache;
  if (kComputable.Has(spec.dtype) && rank == 0 && is_mask(Mask::kLength)) return Role::kLength;
  if (kComputable.Has(spec.dtype) && rank == 1) {
    if (is_mask(Mask::kNonzeroIsPadding)) return Role::kOnesAtPadding;
    if (is_mask(Mask::kAdditive)) return std::nullopt;
    if (is_mask(Mask::kNonzeroIsReal) || spec.name == "attention_mask") return Role::kOnesAtTokens;
    if (spec.name == "token_type_ids" || spec.name == "segment_ids") return Role::kTypes;
    if (spec.name == "position_ids") return Role::kPositions;
    const bool may_be_ids = spec.name == "input_ids" || !signature.FindInput("input_ids").ok();
    if (kIndices.Has(spec.dtype) && may_be_ids) return Role::kIds;
  }
  return spec.default_value.present() ? std::optional(Role::kDefault) : std::nullopt;
}

absl::StatusOr<TokenInputs> TokenInputs::For(const Signature& signature, int64_t first_position) {
  TokenInputs result;
  result.padding_id_ = signature.tokens.padding.value_or(0);
  result.first_position_ = first_position;
  for (int i = 0; i < std::ssize(signature.inputs); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    std::optional<Role> role = RoleOf(signature, i);
    Shape shape = spec.SequenceShape();
    if (role == Role::kEmptyCache) {
      shape[spec.SequenceAxisWithinSequence().value_or(0)] = 0;
      if (std::ranges::count(shape, TensorSpec::kDynamic) > 0) role.reset();
    }
    if (!role) return Invalid("a text does not give its input {:?}", spec.name);
    if (role == Role::kIds && shape[0] != TensorSpec::kDynamic) result.fixed_length_ = shape[0];
    result.inputs_.push_back({*role, spec.dtype, std::move(shape)});
  }
  const auto count = [&](Role role) {
    return std::ranges::count(result.inputs_, role, &Input::role);
  };
  if (count(Role::kIds) != 1)
    return Invalid("it has no input \"input_ids\", nor only one that could take the ids");
  if (result.fixed_length_ &&
      count(Role::kOnesAtTokens) + count(Role::kOnesAtPadding) + count(Role::kLength) == 0) {
    return Invalid("it takes only {} tokens, and has no mask that could hide padding",
                   *result.fixed_length_);
  }
  return result;
}

int64_t TokenInputs::ValueAt(Role role, const Tokens& tokens, int64_t position) const {
  const bool is_token = position < std::ssize(tokens);
  switch (role) {
    case Role::kIds:
      return is_token ? tokens[position].id : padding_id_;
    case Role::kTypes:
      return is_token ? tokens[position].type : 0;
    case Role::kPositions:
      return first_position_ + position;
    case Role::kLength:
      return std::ssize(tokens);
    default:
      return is_token == (role == Role::kOnesAtTokens) ? 1 : 0;
  }
}

Tensor TokenInputs::SequenceOf(const Input& input, const Tokens& tokens) const {
  if (input.role == Role::kEmptyCache) return {input.dtype, input.shape, Buffer::Adopt("")};
  Shape shape;
  if (input.role != Role::kLength) shape = {fixed_length_.value_or(std::ssize(tokens))};
  const int64_t size = CountElements(shape);
  Tensor sequence(input.dtype, shape,
                  Buffer::Adopt(std::string(size * ElementBytes(input.dtype), '\0')));
  Dispatch<kComputable>(input.dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < size; ++i)
      sequence.mutable_data<T>()[i] = static_cast<T>(ValueAt(input.role, tokens, i));
  });
  return sequence;
}

std::vector<std::vector<Tensor>> TokenInputs::Sequences(const std::vector<Tokens>& texts) const {
  std::vector<std::vector<Tensor>> sequences(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].role == Role::kDefault) continue;
    for (const Tokens& tokens : texts) sequences[i].push_back(SequenceOf(inputs_[i], tokens));
  }
  return sequences;
}

}  // namespace ragtime::text
