// What a model carries from one chunk of a sequence to the next.

#ifndef RAGTIME_ENGINE_STREAMING_STATE_SPEC_H_
#define RAGTIME_ENGINE_STREAMING_STATE_SPEC_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/signature.h"

namespace ragtime {

// A sequence's state has a tensor for each of its model's state inputs, in order.
using State = absl::Span<const Tensor>;

// Where a chunk lies in its sequence.
struct ChunkPlace {
  std::string_view id;
  bool is_first = true;
  bool is_last = true;
};

// An input of the plan that the caller does not send.
struct HiddenInput {
  enum Kind { kState, kIsFirst, kIsLast, kIsReady, kId };

  Kind kind;
  TensorSpec spec;
  // What a whole sequence gets: the initial state, a flag's value for true, or the id 0.
  Tensor value;
  Tensor if_false;     // For a flag.
  std::string source;  // For declared state, the output that it comes from.
};

// A plan's inputs are those of the model's signature, and then these. Its outputs are those of the
// signature, and then the next value of each state input. So the executor sees nothing special.
struct StateSpec {
  enum Kind {
    kNone,
    kDeclared,  // Settings or a configuration name the state.
    kStreamed,  // The setting stream=true has found it.
  };

  int state_count() const;

  // Appends the hidden inputs to an item. The first chunk does not read `state`.
  absl::Status Complete(const ChunkPlace& place, State state, std::vector<Tensor>& item) const;
  // Fails unless the plan's inputs can take this state, which its outputs have given.
  absl::Status Check(State state) const;

  // Returns the inputs of a streamed model's chunk that has no steps.
  std::vector<Tensor> EmptyChunk(const Signature& signature, State state) const;

  // Returns a line for each declared input, or one for all that streaming has added.
  std::string ToString() const;

  Kind kind = kNone;
  std::vector<HiddenInput> inputs;
  // For each of a streamed model's own inputs that has no steps, where the state has its last
  // value.
  std::vector<std::optional<int>> remembered;
};

// Returns a tensor of zeros, which is charged to `budget` if there is one.
absl::StatusOr<Tensor> Zeros(DType dtype, Shape shape, const std::shared_ptr<MemoryBudget>& budget);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_STREAMING_STATE_SPEC_H_
