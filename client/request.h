#ifndef RAGTIME_CLIENT_REQUEST_H_
#define RAGTIME_CLIENT_REQUEST_H_

#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "client/datatype.h"
#include "ragtime/v1/inference.pb.h"

namespace ragtime::client {

// Builds a Predict request. An input's name may be empty if the model needs only one.
class Request {
 public:
  // The shape of one sequence, without the batch axis. Without a shape, the sequence has one axis.
  using Shape = std::optional<std::vector<int64_t>>;

  explicit Request(const std::string& model, const std::string& version = "");

  // Appends one sequence to an input. The values must have the model's type.
  template <std::ranges::contiguous_range Values>
  Request& Add(const std::string& input, const Values& values, const Shape& shape = std::nullopt) {
    using T = std::ranges::range_value_t<Values>;
    return AddRaw(input, DatatypeOf<T>(),
                  {reinterpret_cast<const char*>(std::data(values)), std::size(values) * sizeof(T)},
                  shape);
  }
  Request& AddRaw(const std::string& input, const std::string& datatype, std::string bytes,
                  const Shape& shape);

  // Appends one sequence to an input of the type BYTES.
  Request& AddStrings(const std::string& input, const std::vector<std::string>& strings,
                      const Shape& shape = std::nullopt);

  // Appends a sequence that is zero but for these values. `indices` has, for one value after
  // another, its index along each axis of `shape`.
  template <std::ranges::contiguous_range Values>
  Request& AddSparse(const std::string& input, const Values& values,
                     absl::Span<const int64_t> indices, const std::vector<int64_t>& shape) {
    return Add(input, values, shape).MakeLastSparse(input, indices);
  }

  Request& AddEncoded(const std::string& input, const std::string& datatype, v1::Sequence sequence);
  // Appends a sequence whose `integers` or `floats` the caller fills in, and the server converts.
  v1::Sequence& AddTyped(const std::string& input, const Shape& shape);

  // Appends a text in UTF-8, or a pair of them, for the model's own tokenizer. A request has texts
  // or sequences, but not both. Want("ragtime.embedding") asks for a vector for each.
  Request& AddText(const std::string& text, const std::optional<std::string>& pair = std::nullopt);
  // Whether a text that is too long is cut, and not refused. By default, the model's setting says.
  Request& SetTruncate(bool truncate);
  // Chooses which of the model's prompts goes before each text.
  Request& SetPromptName(const std::string& name);

  // Without this, all outputs come back, padded with 0 and masked. An empty name means all.
  Request& Want(const std::string& output, double padding_value = 0, bool mask = true);
  // Has the server reduce each sequence's result for an output. This also asks for that output, as
  // Want does.
  Request& Reduce(const std::string& output, v1::Reduction reduction, bool normalize = false);

  // Asks for only those values of an output that are not zero, and for "NAME.indices".
  Request& WantNonzeros(const std::string& output);

  // Asks for a gradient, which by default is that of the top class. The caller may change that in
  // the message that this returns.
  v1::Gradient& WantGradient(v1::Gradient::Method method = v1::Gradient::PLAIN);

  // Among the model's waiting requests, those of priority 1 go first.
  Request& SetPriority(uint64_t priority);

  // Makes the request a chunk of a sequence, with its number, from 1. client/sequence.h does this
  // for callers that wait for each reply.
  Request& SetChunk(const std::string& sequence_id, uint64_t number, bool is_last = false);

  // The first mistake made in building it, which Client::Predict returns.
  const absl::Status& status() const { return status_; }
  const v1::PredictRequest& message() const { return message_; }

 private:
  Request& MakeLastSparse(const std::string& input, absl::Span<const int64_t> indices);

  v1::PredictRequest message_;
  absl::Status status_;
};

}  // namespace ragtime::client

#endif  // RAGTIME_CLIENT_REQUEST_H_
