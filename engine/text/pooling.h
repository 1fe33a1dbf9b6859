// The ways in which sentence-transformers turn a vector for each token into one for the text.

#ifndef RAGTIME_ENGINE_TEXT_POOLING_H_
#define RAGTIME_ENGINE_TEXT_POOLING_H_

#include <vector>

#include "absl/types/span.h"

namespace ragtime::text {

enum class Pooling {
  kFirst,
  kMax,
  kMean,
  kSumOverRoot,   // The sum, divided by the square root of the number of tokens.
  kWeightedMean,  // Each token weighs as much as its position, counted from 1.
  kLast,
};

// `tokens` has `width` values for each token. This appends `width` values to `pooled`. It leaves
// out the first `skipped` tokens, and gives zeros if that leaves none.
void Pool(Pooling mode, absl::Span<const float> tokens, int64_t width, int64_t skipped,
          std::vector<float>& pooled);

// Scales the vector to a length of 1, unless it is zero.
void Normalize(absl::Span<float> vector);

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_POOLING_H_
