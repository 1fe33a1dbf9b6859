#ifndef RAGTIME_SERVER_CORE_CODEC_H_
#define RAGTIME_SERVER_CORE_CODEC_H_

#include <google/protobuf/message.h>

#include <optional>
#include <string>

#include "engine/model/derive.h"
#include "engine/scheduler/job.h"
#include "engine/text/text_batch.h"
#include "server/core/reply.h"
#include "server/core/wire_message.h"
#include "server/limits.h"
#include "server/repository/repository.h"
#include "server/sequences/chunk.h"

namespace ragtime {

class GenerationCodec;

// A codec does what differs between the RPCs and routes that run a model. It turns the request's
// message into items, and their results into the reply. Each request has a codec of its own, whose
// methods are called in the order in which they stand here.
class Codec {
 public:
  using Message = google::protobuf::Message;

  virtual ~Codec() = default;

  // Returns the message that Parse fills in. A codec for JSON returns null, and overrides the next
  // two methods.
  virtual Message* message() = 0;
  // Estimates the memory that Parse takes. It fails if that is past `limit`.
  virtual absl::StatusOr<int64_t> ParsedSize(const WireMessage& wire, int64_t limit);
  virtual absl::Status Parse(WireMessage wire);

  virtual const std::string& model() const = 0;
  // Returns what the request says about its sequence, if it is a chunk of one.
  virtual absl::StatusOr<Chunk> ReadChunk() const { return Chunk(); }
  virtual absl::StatusOr<std::shared_ptr<const Servable>> FindModel(
      const Repository& repository) const = 0;

  // Returns the other form of the model that the request needs, if it needs one. UseDerived then
  // gives it that.
  virtual absl::StatusOr<std::optional<Derivation>> FindDerivation(const Servable& /*servable*/) {
    return std::nullopt;
  }
  void UseDerived(std::shared_ptr<const Model> model) { derived_ = std::move(model); }

  // Returns this codec, if its request is for generation. Its Decode then returns no items, and
  // Encode gets no results.
  virtual GenerationCodec* generation() { return nullptr; }

  // Returns the texts that must be tokenized before Decode, or null if the request has none.
  virtual text::TextBatch* texts() { return nullptr; }
  // Returns at least the memory that it will take out of proportion to the message, as for inputs
  // that are filled in or made dense.
  virtual int64_t AddedBytes(const Servable& /*servable*/, const Limits& /*limits*/) const {
    return 0;
  }
  // Has Decode take this item, for a chunk that brings no inputs.
  void SupplyItem(Item item) { supplied_item_ = std::move(item); }
  // Checks the message, and moves its tensors into the result. If that asks for no output, the
  // model does not run.
  virtual absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) = 0;
  // Returns how many inferences the statistics count for the request that Decode returned.
  virtual int64_t CountInferences(const Request& request) const {
    return std::ssize(request.items);
  }

  // A request may take another round of computing. This then changes it, and returns true.
  virtual bool NextRound(const Results& /*results*/, Request& /*request*/) { return false; }
  virtual bool TakesRounds() const { return false; }

  // Whether Encode reads every value of the results, and so takes time in proportion to them.
  virtual bool ReadsResults() const { return false; }
  virtual absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& limits,
                                       Results results) const = 0;
  // Returns the reply to a request that failed, unless the call's status carries the error.
  virtual std::optional<Reply> EncodeFailure(const absl::Status& /*failure*/) const {
    return std::nullopt;
  }

 protected:
  std::shared_ptr<const Model> derived_;
  std::optional<Item> supplied_item_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_CODEC_H_
