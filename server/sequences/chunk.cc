#include "server/sequences/chunk.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {
namespace {

constexpr size_t kMostIdBytes = 128;  // As in Triton.

// The last step of a chunk is also that of the sequence so far.
bool NeedsOtherChunks(const Reduction& reduction, const TensorSpec& spec) {
  const int rank = static_cast<int>(spec.shape.size());
  if (!spec.sequence_axis || reduction.kind == Reduction::kLast) return false;
  return reduction.Axis(spec, rank) == spec.sequence_axis ||
         reduction.NormalizedAxis(spec, rank) == spec.sequence_axis;
}

}  // namespace

absl::Status Chunk::Check() const {
  if (id.empty() && (starts || ends || number > 0)) {
    return Invalid("sequence_start, sequence_end and sequence_chunk need a sequence_id");
  }
  if (id.size() > kMostIdBytes) {
    return Invalid("the sequence_id has {} bytes, but may have at most {}", id.size(),
                   kMostIdBytes);
  }
  if (starts && number > 1) return Invalid("a sequence starts with chunk 1, and not {}", number);
  return absl::OkStatus();
}

absl::Status Chunk::CheckSuits(const Servable& servable) const {
  if (id.empty() && servable.config.settings().needs_sequence_id) {
    return Invalid(
        "the model keeps state between requests, so each needs a sequence_id that is neither 0 nor "
        "empty");
  }
  if (!id.empty() && servable.model->state().kind == StateSpec::kNone) {
    return Invalid(
        "the request has a sequence_id, but the model keeps no state, and would answer as if the "
        "chunk were the whole sequence. Give it the setting stream=true or state:INPUT=OUTPUT, or "
        "leave the id out");
  }
  return absl::OkStatus();
}

absl::Status Chunk::CheckRequest(const Request& request, int64_t inferences) const {
  if (const int64_t count = std::max(inferences, std::ssize(request.items)); count > 1) {
    return Invalid("a request with a sequence_id takes a batch of one, but this has {}", count);
  }
  for (const auto& [output, reduction, is_sent] : request.outputs) {
    const TensorSpec& spec = request.model->signature().outputs[output];
    if ((starts && ends) || !NeedsOtherChunks(reduction, spec)) continue;
    return Invalid("output {:?}: this reduction would cover the chunk, and not its whole sequence",
                   spec.name);
  }
  return absl::OkStatus();
}

bool Chunk::OnlyEnds(const Signature& signature) const {
  const auto is_required = [](const TensorSpec& spec) { return !spec.default_value.present(); };
  return ends && !starts && !has_inputs && std::ranges::any_of(signature.inputs, is_required);
}

}  // namespace ragtime
