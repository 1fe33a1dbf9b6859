// What a model takes and returns. In this file, a step is one position of a sequence, such as a
// token or an audio frame.

#ifndef RAGTIME_ENGINE_MODEL_SIGNATURE_H_
#define RAGTIME_ENGINE_MODEL_SIGNATURE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/special_tokens.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

struct InputAxis {
  friend bool operator==(const InputAxis&, const InputAxis&) = default;

  int input;
  int axis;
};

// A size that is the sum of others. For example, a decoder's mask is as long as its KV cache and
// its new tokens together.
struct SizeSum {
  std::vector<InputAxis> parts;  // In order.
  int64_t fixed = 0;             // The steps that the model adds itself.
};

// An input or an output. Its axes are numbered as in the model's file, with the batch axis.
struct TensorSpec {
  static constexpr int64_t kDynamic = -1;

  // Returns the shape of one sequence, which is `shape` without the batch axis.
  Shape SequenceShape() const;
  // Returns the sequence axis, counted within that shape.
  std::optional<int> SequenceAxisWithinSequence() const;

  // Returns an output's `result` as a batch of one. A branch of an If may return an empty batch,
  // which becomes one sequence of length 0. Any other result is returned as it is.
  Tensor AsSequence(const Tensor& result) const;

  // Fails unless `tensor` has this type and, as far as that is fixed, the `expected` shape.
  absl::Status Check(const Tensor& tensor, Ints expected) const;

  std::string name;
  DType dtype;
  bool has_rank = true;
  Shape shape;
  std::optional<int> batch_axis;
  std::optional<int> sequence_axis;
  bool ambiguous = false;  // Several axes vary, and nothing says which is the sequence.
  // For an input: `batch_axis` is only a guess, and another could give another answer.
  bool batch_axis_in_doubt = false;
  // For an input: it is a decoder's KV cache, whose steps come before those of the other inputs.
  bool is_past = false;
  // For an input: the sum that its length must equal, if the graph ties its sequence axis to a
  // concatenation.
  std::optional<SizeSum> spans;
  // For an input: whether the graph reads its elements, and not only its shape.
  bool is_read = true;
  // For an input: it is never filled in by its name, since a mask may have to cover the state too.
  bool must_be_sent = false;
  // For an input: whether its size says how large the item is.
  bool counts_as_rows = true;
  // For an output: the next chunk reads it, and a reply has it only if the request names it.
  bool is_state = false;
  // For an input that is also an initialiser: its value if it is left out, with the batch axis.
  Tensor default_value;
};

// The axes of a model's inputs and outputs that run over the steps of one sequence. All of them end
// at its last step, though some may start earlier than others.
struct SequenceAxes {
  struct OutputAxis {
    int output;
    int axis;
    bool is_whole;  // Whether it is always as long as the first of the `inputs`.
  };
  // When the caller's padding can be cut off before the model runs.
  enum Cutting {
    kAlways,
    kIfShapesAllow,  // The model does not take every length.
    kNever,          // The model takes only one length.
  };

  bool HasOutput(int output, int axis) const;

  std::vector<InputAxis> inputs;
  // The size of the first of the `inputs`, if it also covers earlier steps, such as a cache's.
  std::optional<SizeSum> span;
  std::vector<OutputAxis> outputs;
  // The outputs whose sequence axes may follow these steps in another way, such as with a stride.
  std::vector<int> unaligned_outputs;
  Cutting cutting = kAlways;
};

// An input that tells which steps of a sequence are real, and which are the caller's padding.
struct Mask {
  enum Kind {
    kNonzeroIsReal,     // As in Hugging Face's attention_mask.
    kNonzeroIsPadding,  // As in PyTorch's key_padding_mask.
    kAdditive,          // It is added to scores, and so is very negative at the padding.
    kLength,            // One integer: the number of real steps.
    kPaddingIds,        // Token ids, of a model that has no other mask.
  };

  int input;
  Kind kind;
  // False if the input only looks like a mask. No padding is then cut off, and Predict refuses any
  // reduction whose result the input could change.
  bool is_certain;
  // The axes that the mask covers. The first of `axes.inputs` is the mask's own axis, unless its
  // kind is kLength. That list is empty if the mask's rank is unknown.
  SequenceAxes axes;
};

// Fails unless `shape` is the `expected` one, as far as that is fixed.
absl::Status CheckFits(Ints shape, Ints expected);

struct Signature {
  absl::StatusOr<int> FindInput(std::string_view name) const;
  absl::StatusOr<int> FindOutput(std::string_view name) const;

  // Fails, naming the setting, if the batch axis of an input is in doubt.
  absl::Status CheckBatchAxes() const;

  // Returns a line for each input, output and mask.
  std::string ToString() const;

  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  // The greatest length that the model's shapes allow, such as the rows of a position embedding.
  std::optional<int64_t> max_length;
  std::vector<Mask> masks;
  bool heeds_masks = true;  // False with the setting lengths_from=none.
  // The index in `masks` of the one that the setting lengths_from names.
  std::optional<int> lengths_from;
  // The axes that a request's separate list of lengths applies to, or why they cannot be found.
  absl::StatusOr<SequenceAxes> main_axes;
  // Whether a batch can run row by row: all tensors start with the batch axis, and the outputs'
  // shapes follow from the inputs' shapes, so that the rows' results fit together again.
  bool splits_into_rows = false;
  SpecialTokens tokens;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_SIGNATURE_H_
