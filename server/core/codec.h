#ifndef RAGTIME_SERVER_CORE_CODEC_H_
#define RAGTIME_SERVER_CORE_CODEC_H_

#include <google/protobuf/message.h>

#include <optional>
#include <string>

#include "engine/scheduler/job.h"
#include "server/core/reply.h"
#include "server/limits.h"
#include "server/repository/repository.h"

namespace ragtime {

// A codec does what differs between the RPCs that run a model. It turns the request's message into
// items, and their results into the reply. Each request has a codec of its own.
class Codec {
 public:
  using Message = google::protobuf::Message;

  virtual ~Codec() = default;

  // The caller parses the request into this message before it calls any other method.
  virtual Message& message() = 0;
  virtual const std::string& model() const = 0;
  virtual const std::string& version() const = 0;

  // Returns at least the size of the inputs that Decode will fill in.
  virtual int64_t FilledInBytes(const Servable& /*servable*/) const { return 0; }
  // Checks the message, and moves its tensors into the result.
  virtual absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) = 0;
  // Returns how many inferences the statistics count for the request that Decode returned.
  virtual int64_t CountInferences(const Request& request) const {
    return std::ssize(request.items);
  }
  virtual absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& limits,
                                       Results results) const = 0;
  // Returns the reply to a request that failed, unless the call's status carries the error.
  virtual std::optional<Reply> EncodeFailure(const absl::Status& /*failure*/) const {
    return std::nullopt;
  }
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_CODEC_H_
