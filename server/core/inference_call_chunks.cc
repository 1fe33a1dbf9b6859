// The parts of an InferenceCall that deal with a chunk of a sequence.

#include "base/status.h"
#include "server/core/inference_call.h"

namespace ragtime {

// A chunk takes its place in the queue before it waits, when its version is not yet known. So a
// long line for one sequence is a flood like any other.
absl::Status InferenceCall::AdmitChunk() {
  is_chunk_ = true;
  const auto present = codec_->FindModel(state_.repository);
  if (!present.ok()) return ticket_->Admit(&state_.sequences, decoded_bytes_);
  model_metrics_ = state_.metrics.For((*present)->name, (*present)->version);
  return Within((*present)->name, ticket_->Admit(present->get(), decoded_bytes_));
}

// The chunk before may end on any thread, and a long line of chunks that fail must not nest their
// calls. So one that has waited goes on in a decoder's queue.
bool InferenceCall::JoinSequence(Chunk chunk) {
  const auto turn = std::make_shared<SequenceTable::Turn>(state_.sequences, std::move(chunk));
  turn_ = turn;
  const auto resume = [self = shared_from_this(), joined = Clock::now()] {
    self->report_.waiting = Clock::now() - joined;
    if (self->decoder_ == nullptr) self->decoder_ = &self->state_.small_decoders;
    self->decoder_->Add(std::bind_front(&InferenceCall::RunHere, self, &InferenceCall::FindModel));
  };
  if (turn->Join(codec_->model(), *memory_, resume)) return true;

  absl::ReleasableMutexLock lock(&mutex_);
  waiting_turn_ = turn;
  const bool was_cancelled = !cancelled_.ok();
  lock.Release();
  if (was_cancelled) turn->StopWaiting();
  return false;
}

// An open sequence keeps its version, whatever has become of that in the repository.
absl::StatusOr<std::shared_ptr<const Servable>> InferenceCall::FindServable() {
  if (turn_ == nullptr) return codec_->FindModel(state_.repository);
  absl::StatusOr<std::shared_ptr<const Servable>> own = turn_->Begin();
  if (own.ok() && *own != nullptr) return own;
  RAGTIME_ASSIGN_OR_RETURN(auto present, codec_->FindModel(state_.repository));
  RAGTIME_RETURN_IF_ERROR(Within(present->name, turn_->chunk().CheckSuits(*present)));
  RAGTIME_RETURN_IF_ERROR(Within(present->name, own.status()));
  return present;
}

// A chunk that only ends its sequence flushes a streamed model, and does not run any other.
absl::Status InferenceCall::DecodeChunk() {
  const Chunk& chunk = turn_->chunk();
  const Model& model = *servable_->model;
  if (chunk.OnlyEnds(model.signature())) {
    if (model.state().kind != StateSpec::kStreamed) return absl::OkStatus();
    codec_->SupplyItem(model.state().EmptyChunk(model.signature(), turn_->state()));
  }
  RAGTIME_ASSIGN_OR_RETURN(request_, codec_->Decode(*servable_, state_.limits));
  RAGTIME_RETURN_IF_ERROR(chunk.CheckRequest(request_, codec_->CountInferences(request_)));
  request_.returns_state = !chunk.ends;
  return model.state().Complete({chunk.id, chunk.starts, chunk.ends}, turn_->state(),
                                request_.items[0]);
}

}  // namespace ragtime
