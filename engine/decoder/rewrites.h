// The passes that only a decoder's step goes through. Each takes a validated graph, after the usual
// rewrites, and leaves dead nodes and stale value infos behind.

#ifndef RAGTIME_ENGINE_DECODER_REWRITES_H_
#define RAGTIME_ENGINE_DECODER_REWRITES_H_

#include <optional>

#include "absl/status/statusor.h"
#include "engine/decoder/step_graph.h"
#include "engine/framework/target.h"

namespace ragtime {

// Where CacheAttention has put the keys and values.
struct PageLayout {
  struct CrossLayer {
    size_t keys;  // These two are places in StepInputs::cross_pasts.
    size_t values;
    Attributes attributes;  // For its ragtime.StoreSource.
  };

  int64_t floats = 0;  // In one page.
  int64_t source_floats = 0;
  std::vector<CrossLayer> cross_layers;
};

struct StepLimits {
  int64_t context_length;
  bool takes_one_token;  // Whether a step never has more.
  DType precision;
};

// Turns each attention over a past into a ragtime.CachedAttention, and takes the pasts out of the
// graph's inputs and outputs. It fails, and spoils the graph, unless that works for all of them.
absl::StatusOr<PageLayout> CacheAttention(Graph& graph, const StepInputs& in,
                                          const StepLimits& limits, const Target& target);

// Makes a ragtime.RmsNorm of x / sqrt(mean(x * x) + epsilon) * scale.
void FuseRmsNorm(Graph& graph);

// Makes a ragtime.Projections of the products that read the same rows, together with the RMS norm
// or the gated activation that makes those rows. The products must have their final precision.
void FuseProjections(Graph& graph);

// Has the nodes after the last attention compute only the rows that are wanted, and puts a
// ragtime.ChooseTokens after the logits.
void ChooseFromLastRows(Graph& graph, const StepInputs& in);

// Drops the dead nodes, merges equal ones, and validates the graph.
absl::Status CleanUp(Graph& graph, const Target& target);

bool IsRead(const Graph& graph, ValueId value);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_DECODER_REWRITES_H_
