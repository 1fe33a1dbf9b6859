// Tries a model's shape rules on inputs of chosen sizes, without computing anything.

#ifndef RAGTIME_ENGINE_MODEL_TRIALS_H_
#define RAGTIME_ENGINE_MODEL_TRIALS_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/executor/plan.h"
#include "engine/model/signature.h"

namespace ragtime {

// The inputs, whose dynamic axes have the sizes that `size_of` gives.
std::vector<ValueInfo> InputInfos(const Signature& signature,
                                  absl::FunctionRef<Dim(InputAxis)> size_of);

// Each trial is of a batch of one, with an empty cache. The inputs' axes must have been chosen.
class Trials {
 public:
  Trials(const Plan& plan, const Signature& signature) : plan_(plan), signature_(signature) {}

  // The outputs, or nothing if a shape rule objects. The `chosen` axes have `length`, the other
  // sequence axes have `other_length`, and the remaining open axes are symbols.
  std::optional<std::vector<ValueInfo>> Run(absl::Span<const InputAxis> chosen, int64_t length,
                                            int64_t other_length) const;

  // The most steps that the shape rules take, if they set a limit.
  std::optional<int64_t> FindMaxLength() const;

  // Whether the shapes of the outputs, or of all values, follow from those of the inputs, whatever
  // their elements are.
  bool ShapesDecide(bool all_values) const;

  // A length that the model is likely to take, and whose half is too.
  int64_t UsualLength() const;

 private:
  std::optional<std::vector<ValueInfo>> AllValues(absl::Span<const InputAxis> chosen,
                                                  int64_t length, int64_t other_length) const;

  const Plan& plan_;
  const Signature& signature_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_TRIALS_H_
