// What a caller may have done to each sequence's result, before it is padded.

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
    // These pool the sequence axis away.
    kMean,
    kMax,
    kFirst,
    kLast,
    // These, the last axis: into the place of the first highest value, and into that value.
    kArgmax,
    kScore,
  };

  bool pools() const { return kind >= kMean && kind <= kLast; }

  // What an output becomes, or why it cannot.
  absl::StatusOr<TensorSpec> After(TensorSpec output) const;

  // One item's result for an output that After accepted, always in memory of its own.
  absl::StatusOr<Tensor> Apply(const TensorSpec& output, const Tensor& result,
                               const RealSteps& real,
                               const std::shared_ptr<MemoryBudget>& budget) const;

  // The axis that goes away, of a result of this rank.
  std::optional<int> Axis(const TensorSpec& output, int rank) const;
  // The axis of such a result along which it is scaled, counted before the other has gone.
  std::optional<int> NormalizedAxis(const TensorSpec& output, int rank) const;

  Kind kind = kNone;
  // Scales the result to a length of 1 along its last axis. A score is made a softmax instead.
  bool normalize = false;
  double if_empty = 0;  // The result where the axis has no elements. An argmax is then -1.
};

// One of a model's outputs, as a request wants it.
struct OutputRequest {
  int output;
  Reduction reduction = {};
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_REDUCTION_H_
