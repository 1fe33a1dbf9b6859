#include "server/core/inference_call.h"

#include <grpcpp/impl/codegen/proto_utils.h>
#include <spdlog/spdlog.h>

#include "base/status.h"
#include "server/core/tensor_parsing.h"
#include "server/grpc/parsing.h"

namespace ragtime {

void InferenceCall::Start(grpc::ByteBuffer message, absl::Status refusal) {
  constexpr size_t kMaxInlineBytes = 64 << 10;
  start_ = Clock::now();
  ticket_.Hold(static_cast<int64_t>(message.Length()));
  const bool is_small = message.Length() <= kMaxInlineBytes;
  auto decode = [self = shared_from_this(), message, refusal = std::move(refusal)]() mutable {
    if (const absl::Status status = self->Submit(message, refusal); !status.ok()) {
      self->Refuse(status);
    }
  };
  // A large message would hold up this gRPC thread, which must stay free for health probes.
  if (is_small) {
    decode();
  } else {
    state_.decoders.Add(std::move(decode));
  }
}

absl::Status InferenceCall::Submit(grpc::ByteBuffer& message, const absl::Status& refusal) {
  RAGTIME_RETURN_IF_ERROR(Parse(message, state_.limits.request_memory, codec_->message()));
  RAGTIME_RETURN_IF_ERROR(refusal);
  auto found = state_.repository.Find(codec_->model(), codec_->version());
  // A model that is known, but not available, still gets the failure in its metrics.
  if (!found.ok() && state_.repository.Knows(codec_->model())) {
    model_metrics_ = state_.metrics.For(codec_->model(), "");
  }
  RAGTIME_ASSIGN_OR_RETURN(servable_, std::move(found));
  model_metrics_ = state_.metrics.For(servable_->name, servable_->version);

  RAGTIME_ASSIGN_OR_RETURN(Request request, codec_->Decode(*servable_, state_.limits));
  const int64_t reply_bytes = request.model->EstimateReplyBytes(request.items, request.outputs);
  RAGTIME_RETURN_IF_ERROR(CheckReplySize(reply_bytes, state_.limits.reply_bytes));
  RAGTIME_RETURN_IF_ERROR(ticket_.Reserve(reply_bytes));
  request.observer = [model_metrics = model_metrics_](const Minibatch& minibatch, StepTimes times) {
    model_metrics->Add(minibatch, times);
  };
  report_.items = codec_->CountInferences(request);
  report_.decoding = Clock::now() - start_;

  const auto answer = [self = shared_from_this()](absl::StatusOr<Results> results,
                                                  Clock::duration waited) {
    auto reply = self->Encode(std::move(results), waited);
    if (reply.ok()) {
      self->Answer(absl::OkStatus(), *std::move(reply));
    } else {
      self->Refuse(reply.status());
    }
  };
  const std::shared_ptr<Job> job = state_.scheduler.Submit(std::move(request), answer);

  // If Cancel was called before there was a job, the job is cancelled now.
  absl::ReleasableMutexLock lock(&mutex_);
  job_ = job;
  const absl::Status cancelled = cancelled_;
  lock.Release();
  if (!cancelled.ok()) state_.scheduler.Cancel(*job, cancelled);
  return absl::OkStatus();
}

void InferenceCall::Cancel(absl::Status reason) {
  absl::ReleasableMutexLock lock(&mutex_);
  cancelled_ = reason;
  const std::shared_ptr<Job> job = job_.lock();
  lock.Release();
  if (job != nullptr) state_.scheduler.Cancel(*job, std::move(reason));
}

absl::StatusOr<std::unique_ptr<Codec::Message>> InferenceCall::Encode(
    absl::StatusOr<Results> results, Clock::duration waited) {
  RAGTIME_RETURN_IF_ERROR(results.status());
  report_.waiting = waited;
  report_.computing = Clock::now() - start_ - report_.decoding - waited;
  return codec_->Encode(*servable_, state_.limits, *std::move(results));
}

void InferenceCall::Answer(const absl::Status& status, std::unique_ptr<Codec::Message> reply) {
  const absl::Status named = Within(servable_ != nullptr ? servable_->name : "", status);
  if (!status.ok()) {
    spdlog::debug("{}: {}", absl::StatusCodeToString(status.code()), MessageOf(named));
    reply = codec_->EncodeFailure(named);
  }
  grpc::ByteBuffer bytes;
  bool owned = false;
  // Serialising fails only past 2 GiB, and the limit on replies is lower.
  if (reply != nullptr) {
    grpc::SerializationTraits<Codec::Message>::Serialize(*reply, &bytes, &owned);
  }
  reply.reset();
  codec_.reset();
  servable_.reset();
  ticket_.Hold(static_cast<int64_t>(bytes.Length()));

  // The request is counted before the reply leaves, so a client finds it in the statistics at once.
  report_.outcome = status.code();
  report_.total = Clock::now() - start_;
  report_.encoding = report_.total - report_.decoding - report_.waiting - report_.computing;
  model_metrics_->Add(report_);
  const Done done = std::exchange(done_, nullptr);
  done(named, bytes);
}

}  // namespace ragtime
