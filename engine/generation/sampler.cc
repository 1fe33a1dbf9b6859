#include "engine/generation/sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/status.h"
#include "kernels/f32/activation.h"

namespace ragtime {
namespace {

using Floats = absl::Span<const float>;

constexpr float kNever = -std::numeric_limits<float>::infinity();

// Loops over the vocabulary keep this many results side by side, which the compiler vectorises.
constexpr size_t kSideBySide = 16;

template <typename Combine>
float Reduce(Floats values, float start, Combine combine) {
  std::array<float, kSideBySide> lanes;
  lanes.fill(start);
  const size_t body = values.size() / kSideBySide * kSideBySide;
  for (size_t first = 0; first < body; first += kSideBySide) {
#pragma GCC unroll 16
    for (size_t i = 0; i < kSideBySide; ++i) lanes[i] = combine(lanes[i], values[first + i]);
  }
  const float of_body = std::accumulate(lanes.begin(), lanes.end(), start, combine);
  return std::accumulate(values.begin() + body, values.end(), of_body, combine);
}

// It is NaN if any value is.
float Highest(Floats values) {
  const float highest = Reduce(values, kNever, [](float a, float b) { return a > b ? a : b; });
  return std::isnan(Reduce(values, 0, std::plus())) ? NAN : highest;
}

// Summing in blocks keeps the rounding of a large vocabulary small.
constexpr size_t kSumBlock = 256;

double Total(Floats weights) {
  double total = 0;
  for (size_t first = 0; first < weights.size(); first += kSumBlock)
    total += Reduce(weights.subspan(first, kSumBlock), 0, std::plus());
  return total;
}

// Returns exp((values - highest) / temperature), in the second half of the scratch space.
Floats Weights(const Logits& logits, Floats values, float highest, double temperature) {
  float* const weights = logits.scratch + values.size();
  const auto gain = static_cast<float>(std::min(1 / temperature, 1e30));
#pragma omp simd
  for (size_t i = 0; i < values.size(); ++i) weights[i] = (values[i] - highest) * gain;
  kernels::Activate(logits.isa, {kernels::UnaryFunction::kExp}, {weights, 1, std::ssize(values)});
  return {weights, values.size()};
}

// Returns the ids of up to `most` of the highest values that are at least `least`, best first.
// Among equal values, the lowest id goes first.
TokenIds Best(Floats values, size_t most, float least) {
  const auto is_better = [&](int32_t a, int32_t b) {
    return values[a] > values[b] || (values[a] == values[b] && a < b);
  };
  TokenIds ids;
  const auto cut = [&] {
    std::ranges::nth_element(ids, ids.begin() + static_cast<ptrdiff_t>(most - 1), is_better);
    ids.resize(most);
    least = values[ids.back()];
  };
  for (int32_t id = 0; id < std::ssize(values); ++id) {
    if (!(values[id] >= least)) continue;
    ids.push_back(id);
    if (ids.size() == 2 * most) cut();
  }
  if (ids.size() > most) cut();
  std::ranges::sort(ids, is_better);
  return ids;
}

// Returns the logits after the biases, the penalties and the bans.
Floats Adjusted(const Logits& logits, const Sampling& sampling, const Position& position) {
  const bool counts = sampling.presence_penalty != 0 || sampling.frequency_penalty != 0;
  if (sampling.logit_bias.empty() && sampling.repetition_penalty == 1 && !counts &&
      position.banned.empty())
    return logits.values;
  float* const values = logits.scratch;
  std::ranges::copy(logits.values, values);
  for (const auto& [id, bias] : sampling.logit_bias) values[id] += static_cast<float>(bias);

  float* const seen = values + logits.values.size();
  const auto for_each_distinct = [&](absl::Span<const int32_t> tokens, const auto& visit) {
    for (const int32_t id : tokens) seen[id] = 0;
    for (const int32_t id : tokens) ++seen[id];
    for (const int32_t id : tokens) {
      if (seen[id] > 0) visit(values[id], std::exchange(seen[id], 0));
    }
  };
  if (const auto penalty = static_cast<float>(sampling.repetition_penalty); penalty != 1) {
    for_each_distinct(position.tokens, [&](float& value, float /*count*/) {
      value = value < 0 ? value * penalty : value / penalty;
    });
  }
  if (counts) {
    for_each_distinct(position.tokens.subspan(position.prompt_length), [&](float& value,
                                                                           float count) {
      value -= static_cast<float>(sampling.presence_penalty + sampling.frequency_penalty * count);
    });
  }
  for (const int32_t id : position.banned) values[id] = kNever;
  return {values, logits.values.size()};
}

// Returns a number in [0, 1), by SplitMix64.
double Draw(uint64_t seed, uint64_t position) {
  const auto mix = [](uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  };
  constexpr uint64_t kStep = 0x9E3779B97F4A7C15;
  return static_cast<double>(mix(mix(seed + kStep) + kStep * (position + 1)) >> 11) * 0x1p-53;
}

// Returns the place at which the running sum passes `share` of the total. Some weight is above 0.
size_t PlaceOfShare(Floats weights, double share) {
  double left = share * Total(weights);
  size_t chosen = 0;
  for (size_t first = 0; first < weights.size(); first += kSumBlock) {
    const double block = Total(weights.subspan(first, kSumBlock));
    if (block > 0) chosen = first;
    if (left < block) break;
    left -= block;
  }
  const size_t end = std::min(chosen + kSumBlock, weights.size());
  for (size_t i = chosen; i < end && left >= 0; left -= weights[i++]) {
    if (weights[i] > 0) chosen = i;
  }
  return chosen;
}

int32_t SampleFrom(Floats weights, const Sampling& sampling, double draw) {
  const bool has_top_k = sampling.top_k > 0 && sampling.top_k < std::ssize(weights);
  if (!has_top_k && sampling.top_p == 1 && sampling.min_p == 0)
    return static_cast<int32_t>(PlaceOfShare(weights, draw));

  // The tokens below `least` together have less than top_p leaves out, so they need no sorting.
  double total = has_top_k ? 0 : Total(weights);
  const double least = (1 - sampling.top_p) * total / static_cast<double>(weights.size());
  const TokenIds ids = Best(weights, has_top_k ? sampling.top_k : weights.size(),
                            static_cast<float>(std::clamp(least, 1e-30, 1.0)));
  for (const int32_t id : ids) total += has_top_k ? weights[id] : 0;
  std::vector<float> kept;
  double sum = 0;
  for (const int32_t id : ids) {
    if (!kept.empty() && (sum >= sampling.top_p * total || weights[id] < sampling.min_p)) break;
    sum += kept.emplace_back(weights[id]);
  }
  return ids[PlaceOfShare(kept, draw)];
}

}  // namespace

absl::Status Sampling::Check(int64_t vocabulary_size) const {
  absl::Status status;
  const auto check = [&](const char* name, double value, double least, double most) {
    if (!(value >= least && value <= most))
      status.Update(Invalid("{} is {}, but must be from {} to {}", name, value, least, most));
  };
  check("temperature", temperature, 0, 100);
  check("top_p", top_p, 0, 1);
  check("min_p", min_p, 0, 1);
  check("top_k", static_cast<double>(top_k), 0, INT32_MAX);
  check("repetition_penalty", repetition_penalty, 0.01, 100);
  check("presence_penalty", presence_penalty, -2, 2);
  check("frequency_penalty", frequency_penalty, -2, 2);
  for (const auto& [id, bias] : logit_bias) {
    check("an id in logit_bias", static_cast<double>(id), 0,
          static_cast<double>(vocabulary_size - 1));
    check("a value in logit_bias", bias, -100, 100);
  }
  return status;
}

int32_t ChooseToken(const Logits& logits, const Sampling& sampling, const Position& position) {
  if (position.forced != nullptr)
    return std::ranges::max(*position.forced, {}, [&](int32_t id) { return logits.values[id]; });
  const Floats values = Adjusted(logits, sampling, position);
  const float highest = Highest(values);
  if (!std::isfinite(highest)) return kNoToken;
  if (sampling.temperature == 0)
    return static_cast<int32_t>(std::find(values.begin(), values.end(), highest) - values.begin());
  return SampleFrom(Weights(logits, values, highest, sampling.temperature), sampling,
                    Draw(sampling.seed, position.tokens.size()));
}

std::vector<TokenScore> ScoreTokens(const Logits& logits, int32_t id, int64_t top) {
  const float highest = Highest(logits.values);
  const double log_total = std::log(Total(Weights(logits, logits.values, highest, 1)));
  TokenIds ids = top > 0 ? Best(logits.values, top, kNever) : TokenIds();
  ids.insert(ids.begin(), id);
  std::vector<TokenScore> scores;
  for (const int32_t each : ids)
    scores.push_back({each, static_cast<float>(double{logits.values[each]} - highest - log_total)});
  return scores;
}

}  // namespace ragtime
