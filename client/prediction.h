#ifndef RAGTIME_CLIENT_PREDICTION_H_
#define RAGTIME_CLIENT_PREDICTION_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/datatype.h"
#include "ragtime/v1/inference.pb.h"

namespace ragtime::client {

// One output for all N sequences of a request. What it returns lives as long as it does.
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

  // [N, longest], and N lengths. Both are empty for an output that has no sequence axis.
  absl::Span<const bool> mask() const { return SpanOf<bool>(message_.mask()); }
  std::vector<int64_t> Lengths() const;

  const v1::Output& message() const { return message_; }

 private:
  template <typename T>
  static absl::Span<const T> SpanOf(const std::string& bytes) {
    return absl::MakeSpan(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
  }

  absl::Status CheckType(const std::string& datatype) const;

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

 private:
  v1::PredictResponse reply_;  // Without its outputs.
  std::vector<Output> outputs_;
};

}  // namespace ragtime::client

#endif  // RAGTIME_CLIENT_PREDICTION_H_
