#ifndef RAGTIME_SERVER_CORE_CODEC_H_
#define RAGTIME_SERVER_CORE_CODEC_H_

#include <google/protobuf/message.h>

#include <memory>
#include <string>

#include "engine/scheduler/job.h"
#include "server/limits.h"
#include "server/repository/repository.h"

namespace ragtime {

// What is particular to one kind of call: from its message to items, and from results to its reply.
// Each request has a codec of its own.
class Codec {
 public:
  using Message = google::protobuf::Message;

  virtual ~Codec() = default;

  // To be filled before the rest is called.
  virtual Message& message() = 0;
  virtual const std::string& model() const = 0;
  virtual const std::string& version() const = 0;

  // Consumes the message.
  virtual absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) = 0;
  // How many inferences the statistics count for the request that Decode gave.
  virtual int64_t CountInferences(const Request& request) const {
    return std::ssize(request.items);
  }
  virtual absl::StatusOr<std::unique_ptr<Message>> Encode(const Servable& servable,
                                                          const Limits& limits,
                                                          Results results) const = 0;
  // Null if the call's status is what carries a failure.
  virtual std::unique_ptr<Message> EncodeFailure(const absl::Status& /*failure*/) const {
    return nullptr;
  }
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_CODEC_H_
