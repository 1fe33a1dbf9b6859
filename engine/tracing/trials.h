// Tries a model's shape rules on inputs of chosen sizes, without computing anything.

#ifndef RAGTIME_ENGINE_TRACING_TRIALS_H_
#define RAGTIME_ENGINE_TRACING_TRIALS_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/executor/plan.h"
#include "engine/model/signature.h"

namespace ragtime {

// Describes the model's inputs, with the size that `size_of` returns for each dynamic axis.
std::vector<ValueInfo> InputInfos(const Signature& signature,
                                  absl::FunctionRef<Dim(InputAxis)> size_of);

// Each trial runs shape inference for a batch of one, with an empty KV cache. The inputs' axes must
// have been chosen.
class Trials {
 public:
  Trials(const Plan& plan, const Signature& signature) : plan_(plan), signature_(signature) {}

  // Returns the outputs, or nullopt if a shape rule fails. The `chosen` axes have `length`, the
  // other sequence axes have `other_length`, and the remaining dynamic axes are symbols.
  std::optional<std::vector<ValueInfo>> Run(absl::Span<const InputAxis> chosen, int64_t length,
                                            int64_t other_length) const;

  // Returns the greatest length that the shape rules accept, if there is a limit. A table of
  // position embeddings sets one, for example.
  std::optional<int64_t> FindMaxLength() const;

  // Whether the shapes of the outputs, or of all values, follow from those of the inputs, whatever
  // their elements are.
  bool ShapesFollowFromInputShapes(bool all_values) const;

  // Returns a length such that the model is likely to accept both it and its half.
  int64_t TypicalLength() const;

 private:
  std::optional<std::vector<ValueInfo>> AllValues(absl::Span<const InputAxis> chosen,
                                                  int64_t length, int64_t other_length) const;

  const Plan& plan_;
  const Signature& signature_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TRACING_TRIALS_H_
