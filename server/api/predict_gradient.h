// What Predict does only for a gradient.

#ifndef RAGTIME_SERVER_API_PREDICT_GRADIENT_H_
#define RAGTIME_SERVER_API_PREDICT_GRADIENT_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/gradients/gradient_model.h"
#include "engine/gradients/integration.h"
#include "engine/model/items.h"
#include "engine/scheduler/job.h"
#include "ragtime/v1/inference.pb.h"
#include "server/limits.h"

namespace ragtime {

// Integrated gradients take two rounds. The first finds each sequence's element, with no backward
// pass. The second runs all the points of all the sequences, which share minibatches.
class PredictGradient {
 public:
  static absl::StatusOr<PredictGradient> Read(const v1::Gradient& message,
                                              const Signature& signature);

  const GradientPath& path() const { return path_; }
  int OutputIndex(int own) const { return first_output_ + own; }
  bool gives_scores() const { return message_.method() != v1::Gradient::PLAIN; }
  bool integrates() const { return integration_.has_value(); }

  // Whether a request that names no output gets this one.
  bool IsDefault(int output) const;
  absl::Status CheckAvailable(const OutputRequest& request) const;

  // Returns at least the size of the items that the points of this many sequences will be.
  int64_t CountItemBytes(const Signature& signature, int64_t sequences, const Limits& limits) const;
  // Appends the lists for the inputs of GradientModelInput.
  absl::Status AddInputs(const Limits& limits, std::vector<std::vector<Tensor>>& sequences) const;
  // Has a negative index along the output's sequence axis count from the last real step.
  absl::Status SkipPadding(const Signature& signature, SequenceItems& items) const;

  // The rest are for integrated gradients. This one changes the request into the first round.
  void StartRounds(Request& request);
  // Changes the first round's request into the second, or returns false after the second.
  bool NextRound(const Results& results, Request& request);
  // Returns the results that the request had asked for, from those of the second round.
  absl::StatusOr<Results> Finish(const Results& results) const;

 private:
  PredictGradient() = default;

  v1::Gradient message_;
  GradientPath path_ = {};
  int first_output_ = 0;
  std::optional<int> sequence_axis_;  // That of the output, within a sequence.
  std::optional<Integration> integration_;
  std::vector<OutputRequest> wanted_;
  std::vector<Tensor> elements_;  // These two are the results of the first round.
  std::vector<Tensor> values_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_PREDICT_GRADIENT_H_
