// The reductions, such as mean pooling, that a caller can have applied to each sequence's result
// before it is padded.

#ifndef RAGTIME_ENGINE_MODEL_REDUCTION_H_
#define RAGTIME_ENGINE_MODEL_REDUCTION_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/signature.h"

namespace ragtime {

// For each axis of a result, which of its indices are real steps and not the caller's padding. An
// empty list means that all are, and so does an empty list of lists.
using RealSteps = std::vector<std::vector<bool>>;

struct Reduction {
  enum Kind {
    kNone,
    // These four reduce the sequence axis.
    kMean,
    kMax,
    kFirst,
    kLast,
    // These two reduce the last axis, to the index of its first maximum and to the maximum itself.
    kArgmax,
    kScore,
  };

  // What is kept of the result, after the rest has been applied.
  enum Part { kAllValues, kNonzeroValues, kNonzeroIndices };

  bool changes_nothing() const { return kind == kNone && !normalize && part == kAllValues; }
  bool pools() const { return kind >= kMean && kind <= kLast; }

  // Describes the output after this reduction, or says why the reduction does not apply to it.
  absl::StatusOr<TensorSpec> After(TensorSpec output) const;

  // Reduces one item's result, for an output that After has accepted. It always returns a new
  // tensor.
  absl::StatusOr<Tensor> Apply(const TensorSpec& output, const Tensor& result,
                               const RealSteps& real, Allocator& memory,
                               const std::shared_ptr<MemoryBudget>& budget) const;

  // Returns the axis that is reduced, in a result of this rank.
  std::optional<int> Axis(const TensorSpec& output, int rank) const;
  // Returns the axis along which such a result is normalised, numbered as before the reduction.
  std::optional<int> NormalizedAxis(const TensorSpec& output, int rank) const;

  Kind kind = kNone;
  // Scales the result to an L2 norm of 1 along its last axis. With kScore, it takes a softmax
  // instead.
  bool normalize = false;
  double if_empty = 0;  // The result where the axis has no elements. An argmax is then -1.
  Part part = kAllValues;
};

// One of a model's outputs, as a request wants it.
struct OutputRequest {
  int output;
  Reduction reduction = {};
  bool is_sent = true;  // Otherwise the reply has only something that is computed from it.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_REDUCTION_H_
