#include "engine/text/pooling.h"

#include <algorithm>
#include <cmath>

namespace ragtime::text {
namespace {

// `values` are one feature's, for the tokens from `first` to before `end`.
double PoolFeature(Pooling mode, const float* values, int64_t stride, int64_t first, int64_t end) {
  if (first >= end) return 0;
  if (mode == Pooling::kFirst) return values[first * stride];
  if (mode == Pooling::kLast) return values[(end - 1) * stride];
  double highest = values[first * stride], sum = 0, weights = 0;
  for (int64_t token = first; token < end; ++token) {
    const double value = values[token * stride];
    const double weight = mode == Pooling::kWeightedMean ? static_cast<double>(token + 1) : 1;
    highest = std::max(highest, value);
    sum += weight * value;
    weights += weight;
  }
  if (mode == Pooling::kMax) return highest;
  return sum / (mode == Pooling::kSumOverRoot ? std::sqrt(weights) : weights);
}

}  // namespace

void Pool(Pooling mode, absl::Span<const float> tokens, int64_t width, int64_t skipped,
          std::vector<float>& pooled) {
  for (int64_t feature = 0; feature < width; ++feature) {
    pooled.push_back(static_cast<float>(
        PoolFeature(mode, tokens.data() + feature, width, skipped, std::ssize(tokens) / width)));
  }
}

void Normalize(absl::Span<float> vector) {
  double squares = 0;
  for (const double value : vector) squares += value * value;
  if (squares == 0) return;
  const double length = std::sqrt(squares);
  for (float& value : vector) value = static_cast<float>(value / length);
}

}  // namespace ragtime::text
