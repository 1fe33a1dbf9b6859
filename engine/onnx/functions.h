#ifndef RAGTIME_ENGINE_ONNX_FUNCTIONS_H_
#define RAGTIME_ENGINE_ONNX_FUNCTIONS_H_

#include "absl/status/status.h"

namespace onnx {
class ModelProto;
}

namespace ragtime {

// How deep subgraphs, and calls of functions, may lie within one another.
inline constexpr int kMaxNesting = 24;

// Replaces each call of one of the model's own functions with the function's nodes.
absl::Status InlineFunctions(onnx::ModelProto& model);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_FUNCTIONS_H_
