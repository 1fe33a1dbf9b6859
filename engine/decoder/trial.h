#ifndef RAGTIME_ENGINE_DECODER_TRIAL_H_
#define RAGTIME_ENGINE_DECODER_TRIAL_H_

#include "absl/status/statusor.h"
#include "engine/decoder/decoder.h"

namespace ragtime {

enum class CutResult { kSameBits, kOtherBits, kOtherAnswer };

// Runs a few tokens whole and then in two steps, and compares their logits. No pass can prove that
// a file mixes its tokens only in its attention, so this is the guard against one that does not. It
// also shows at load that the plans run.
absl::StatusOr<CutResult> TryCutting(const Decoder& decoder);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_DECODER_TRIAL_H_
