#ifndef RAGTIME_ENGINE_DECODER_DECODER_H_
#define RAGTIME_ENGINE_DECODER_DECODER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"

namespace ragtime {

// The plans that generate with an exported decoder. It is immutable and thread-safe.
//
// Its keys and values usually lie in pages that belong to each sequence. If its attention has a
// form that CacheAttention does not know, they are carried from each step's outputs to the next
// one's inputs instead, which is slower but as right.
struct Decoder {
  // `graph` must pass IsDecoder. The plans share whichever of the `weights` they need.
  static absl::StatusOr<std::shared_ptr<const Decoder>> Build(const Graph& graph, Settings settings,
                                                              int64_t context_length,
                                                              const Target& host,
                                                              WeightStore::Weights weights);

  bool has_pages() const { return why_no_pages.empty(); }
  // Whether its bits are the same however a sequence is cut into steps.
  bool can_be_cut() const { return why_not_cut.empty(); }
  bool needs_encoder() const { return encoder_width > 0; }

  // Returns the memory that a sequence holds once it has this many tokens.
  int64_t BytesFor(int64_t tokens, int64_t source_length) const;

  // StepInputs describes the inputs of `step`. Its first output is the chosen tokens.
  std::shared_ptr<const Model> step;
  // It takes the encoder's output to the keys and values of cross-attention. It may be null.
  std::shared_ptr<const Model> cross;

  int64_t vocabulary_size = 0;
  int64_t context_length = 0;
  int64_t chunk_tokens = 0;  // A step has at most this many.
  int64_t encoder_width = 0;
  bool reads_encoder_states = false;  // Whether each step does.

  int64_t page_floats = 0;
  int64_t source_page_floats = 0;
  std::vector<Tensor> empty_pasts;  // These are for a decoder without pages.
  int64_t carried_bytes_per_token = 0;

  std::string why_no_pages;
  std::string why_not_cut;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_DECODER_DECODER_H_
