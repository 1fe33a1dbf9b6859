// Turns the inputs of a Predict message, dense or sparse, into tensors.

#ifndef RAGTIME_SERVER_API_PREDICT_INPUTS_H_
#define RAGTIME_SERVER_API_PREDICT_INPUTS_H_

#include <vector>

#include "engine/model/signature.h"
#include "ragtime/v1/inference.pb.h"
#include "server/limits.h"

namespace ragtime {

// Moves the values out of one sequence. Those of a sparse one are a plain list.
absl::StatusOr<Tensor> DecodeValues(const TensorSpec& spec, const std::string& datatype,
                                    v1::Sequence& sequence);

bool HasSparseSequences(const v1::PredictRequest& message);
// Whether one input has both sparse sequences and dense ones.
bool MixesSparseAndDense(const v1::PredictRequest& message);

// In both functions, `sparse_inputs` are those that the model takes as sparse rows, and `signature`
// is that of its dense form.

// Returns at least the memory that the tensors take beyond the message's own values: for the inputs
// that are filled in, and for sequences that change their form.
int64_t CountAddedBytes(const Signature& signature, const std::vector<int>& sparse_inputs,
                        const v1::PredictRequest& message);

// Moves the values out of the message. It returns the lists that ItemsFromSequences takes.
absl::StatusOr<std::vector<std::vector<Tensor>>> DecodeInputs(const Signature& signature,
                                                              const std::vector<int>& sparse_inputs,
                                                              const Limits& limits,
                                                              v1::PredictRequest& message);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_PREDICT_INPUTS_H_
