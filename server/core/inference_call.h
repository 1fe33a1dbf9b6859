#ifndef RAGTIME_SERVER_CORE_INFERENCE_CALL_H_
#define RAGTIME_SERVER_CORE_INFERENCE_CALL_H_

#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "server/core/codec.h"
#include "server/server_state.h"

namespace ragtime {

// Takes one request from its serialised message to its serialised reply. The request may be a unary
// call or a part of a stream. The class is thread-safe, and keeps itself alive while it works.
class InferenceCall : public std::enable_shared_from_this<InferenceCall> {
 public:
  // This callback runs once, on any thread, and must not call this object. Its `reply` is valid if
  // the status is OK, or if the codec encodes failures.
  using Done = std::function<void(const absl::Status&, grpc::ByteBuffer reply)>;

  // The call charges the bytes that it holds to `ticket`, which must live until `done` is called.
  InferenceCall(ServerState& state, Admission::Ticket& ticket, std::unique_ptr<Codec> codec,
                Done done)
      : state_(state), ticket_(ticket), codec_(std::move(codec)), done_(std::move(done)) {}

  // The owner calls either Start or Refuse, once. If Start gets a `refusal`, the message is only
  // parsed, so that the reply can say which request was refused.
  void Start(grpc::ByteBuffer message, absl::Status refusal = absl::OkStatus());
  void Refuse(const absl::Status& status) { Answer(status, nullptr); }

  // This may be called at any time, even before Start.
  void Cancel(absl::Status reason);

 private:
  absl::Status Submit(grpc::ByteBuffer& message, const absl::Status& refusal);
  absl::StatusOr<std::unique_ptr<Codec::Message>> Encode(absl::StatusOr<Results> results,
                                                         Clock::duration waited);
  void Answer(const absl::Status& status, std::unique_ptr<Codec::Message> reply);

  ServerState& state_;
  Admission::Ticket& ticket_;
  std::unique_ptr<Codec> codec_;
  Done done_;
  std::shared_ptr<const Servable> servable_;
  std::shared_ptr<ModelMetrics> model_metrics_ = state_.metrics.For("", "");
  RequestReport report_ = {};
  Clock::time_point start_ = Clock::now();

  absl::Mutex mutex_;
  absl::Status cancelled_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<Job> job_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_INFERENCE_CALL_H_
