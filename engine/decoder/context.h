#ifndef RAGTIME_ENGINE_DECODER_CONTEXT_H_
#define RAGTIME_ENGINE_DECODER_CONTEXT_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/decoder/decoder.h"
#include "engine/framework/decoding.h"

namespace ragtime {

using Page = std::shared_ptr<Buffer>;

// What a decoder remembers of one sequence. It makes the item for each run of a plan, and takes
// that run's outputs. Its owner pays for its memory, which Decoder::BytesFor gives.
class Context : public Decoding {
 public:
  // The decoder must outlive the context.
  explicit Context(const Decoder& decoder) : decoder_(decoder), pasts_(decoder.empty_pasts) {}

  // Takes the encoder's output. If the decoder has a cross plan, that must run next.
  absl::Status TakeEncoderStates(const Tensor& states);
  Item CrossItem() const { return {encoder_states_}; }
  absl::Status TakeCrossOutputs(absl::Span<const Tensor> outputs);

  // The step computes the logits of its last `wanted` tokens.
  absl::StatusOr<Item> StepItem(absl::Span<const int32_t> tokens, int64_t wanted);
  absl::Status TakeStepOutputs(int64_t tokens, absl::Span<const Tensor> outputs);

  // Returns the pages that are full. Those are never written again, so sequences can share them.
  absl::Span<const Page> full_pages() const;
  // Goes on after these full pages, in place of its own.
  void UsePages(std::vector<Page> full);

  // Frees all its memory, and goes back to before the encoder.
  void Clear();

 private:
  const Decoder& decoder_;
  std::vector<Page> own_pages_;
  std::vector<Page> own_source_pages_;
  Tensor encoder_states_;
  std::vector<Tensor> pasts_;
  std::vector<Tensor> cross_pasts_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_DECODER_CONTEXT_H_
