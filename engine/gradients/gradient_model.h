// The form of a model that also gives the gradient of one output's element with respect to one
// input.

#ifndef RAGTIME_ENGINE_GRADIENTS_GRADIENT_MODEL_H_
#define RAGTIME_ENGINE_GRADIENTS_GRADIENT_MODEL_H_

#include <string>

#include "absl/status/statusor.h"
#include "engine/framework/target.h"
#include "engine/graph/graph.h"
#include "engine/model/signature.h"

namespace ragtime {

// An input and an output, by their places in a model's signature.
struct GradientPath {
  // An empty name stands for the only one that could be meant.
  static absl::StatusOr<GradientPath> Find(const Signature& signature, const std::string& input,
                                           const std::string& output);

  // NOLINTNEXTLINE(modernize-use-nullptr): the check misreads the comparison with 0.
  friend auto operator<=>(const GradientPath&, const GradientPath&) = default;

  int input;
  int output;
};

// Such a model has these inputs after its own.
struct GradientModelInput {
  enum {
    kElement,  // The first indices of the element, without the batch axis. It may be empty.
    kScale,    // An FP64 scalar that the input, or its embedding, is multiplied by.
    kCount
  };
};

// It has these outputs after its own.
struct GradientModelOutput {
  enum {
    kGradient,  // It has the input's axes, and for token ids one more, over their embeddings.
    kScores,    // The gradient times the unscaled input, summed within each step.
    kElement,   // All the indices of the element that was chosen.
    kValue,
    kBaselineValue,  // It is kValue again, under the name that it has at a scale of 0.
    kCount
  };
};

// Adds those inputs and outputs to a model's lowered graph and to its signature.
absl::Status AddGradient(const GradientPath& path, const Target& target, Graph& graph,
                         Signature& signature);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GRADIENTS_GRADIENT_MODEL_H_
