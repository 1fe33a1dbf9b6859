#ifndef RAGTIME_CLIENT_PREDICTION_H_
#define RAGTIME_CLIENT_PREDICTION_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/datatype.h"
#include "ragtime/v1/inference.pb.h"

namespace ragtime::client {

// One output for all N sequences of a request. The spans that it returns are valid for as long as
// it lives.
class Output {
 public:
  explicit Output(v1::Output message);

  const std::string& name() const { return message_.name(); }
  absl::Span<const int64_t> shape() const { return message_.shape(); }  // [N, ...], padded.

  // Fails if T is not the output's type.
  template <typename T>
  absl::StatusOr<absl::Span<const T>> Values() const {
    if (absl::Status status = CheckType(DatatypeOf<T>()); !status.ok()) return status;
    return SpanOf<T>(message_.data());
  }

  // The mask is [N, width], and is true at the real steps. If the request had a mask of its own,
  // the real steps need not come first. It is empty if the request declined it, or the output has
  // no sequence axis.
  absl::Span<const bool> mask() const { return SpanOf<bool>(message_.mask()); }
  // Returns how many real steps each sequence has. It is empty if the output has no sequence axis.
  std::vector<int64_t> Lengths() const;

  // Returns one sequence's result without its padding, and with only the steps that the mask keeps.
  // `sequence` must be below N. Fails if T is not the output's type.
  template <typename T>
  absl::StatusOr<std::vector<T>> Unpadded(int sequence) const {
    if (absl::Status status = CheckType(DatatypeOf<T>()); !status.ok()) return status;
    const std::string bytes = UnpaddedBytes(sequence);
    const absl::Span<const T> values = SpanOf<T>(bytes);
    return std::vector<T>(values.begin(), values.end());
  }
  std::string UnpaddedBytes(int sequence) const;  // The same for any type of number.
  std::vector<int64_t> UnpaddedShape(int sequence) const;

  // These are Values and Unpadded for the type BYTES. Padding is the empty string.
  absl::StatusOr<std::vector<std::string_view>> Strings() const;
  absl::StatusOr<std::vector<std::string_view>> UnpaddedStrings(int sequence) const;

  const v1::Output& message() const { return message_; }

 private:
  template <typename T>
  static absl::Span<const T> SpanOf(const std::string& bytes) {
    return absl::MakeSpan(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
  }

  absl::Status CheckType(const std::string& datatype) const;
  // Whether the mask keeps index `place` along an axis of shape(). The index must be within the
  // sequence's own shape.
  bool Keeps(int sequence, int axis, int64_t place) const;
  // Does UnpaddedBytes' work on `data`, which has the output's shape.
  std::string UnpaddedIn(std::string_view data, int sequence) const;
  // Appends the real elements of `block`, which is the sequence's data from `axis` inwards.
  void AppendUnpadded(int sequence, int axis, std::string_view block, std::string& bytes) const;

  v1::Output message_;
};

class Prediction {
 public:
  explicit Prediction(v1::PredictResponse reply);

  const std::string& model() const { return reply_.model(); }
  const std::string& version() const { return reply_.version(); }
  const std::vector<Output>& outputs() const { return outputs_; }
  const Output* Find(const std::string& name) const;  // Null if there is none.

  // The inputs that the request left out, and the server filled in.
  std::vector<std::string> FilledInputs() const;
  // For each text, the parts that a token classifier has labelled. It is empty for other models.
  const google::protobuf::RepeatedPtrField<v1::Spans>& spans() const { return reply_.spans(); }
  // For each text, its tokens with their scores, if the request asked for those.
  const google::protobuf::RepeatedPtrField<v1::Spans>& attributions() const {
    return reply_.attributions();
  }

 private:
  v1::PredictResponse reply_;  // Without its outputs.
  std::vector<Output> outputs_;
};

}  // namespace ragtime::client

#endif  // RAGTIME_CLIENT_PREDICTION_H_
