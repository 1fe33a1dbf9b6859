// Reads the parameters and the input tensors of a ModelInferRequest.

#ifndef RAGTIME_SERVER_API_INFER_REQUEST_H_
#define RAGTIME_SERVER_API_INFER_REQUEST_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "inference/service.pb.h"
#include "server/sequences/chunk.h"

namespace ragtime {

// The parameters of a request, or of one of its inputs or outputs.
using InferParameters = google::protobuf::Map<std::string, inference::InferParameter>;

// Refuses Triton's extension for shared memory, which changes where a tensor's data lies.
absl::Status CheckTensorParameters(const InferParameters& parameters);

// Returns 0 if the parameter is absent.
absl::StatusOr<uint64_t> ReadUnsigned(const InferParameters& parameters, const std::string& name);

// Returns `fallback` if the parameter padding_value is absent.
absl::StatusOr<std::optional<double>> ReadPaddingValue(const InferParameters& parameters,
                                                       std::optional<double> fallback);

// Reads sequence_id, sequence_start, sequence_end and sequence_chunk.
absl::StatusOr<Chunk> ReadSequenceParameters(const inference::ModelInferRequest& message);

// A tensor that the request leaves out is not present().
struct InferInputs {
  Item tensors;    // One for each input of the signature.
  Tensor lengths;  // The input kLengthsInput.
};

// Moves the raw contents out of the message. The tensors are not yet checked against the signature.
absl::StatusOr<InferInputs> ReadInputs(const Signature& signature,
                                       inference::ModelInferRequest& message);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_INFER_REQUEST_H_
