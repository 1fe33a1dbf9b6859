#ifndef RAGTIME_ENGINE_ONNX_FUNCTIONS_H_
#define RAGTIME_ENGINE_ONNX_FUNCTIONS_H_

#include "absl/status/status.h"
#include "engine/onnx/parse.h"

namespace ragtime {

// How deeply subgraphs and calls of functions may be nested.
inline constexpr int kMaxNesting = 24;

// Replaces each call of one of the model's own functions with the function's nodes, and sets their
// `function_opset`.
absl::Status InlineFunctions(ParsedModel& model);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_FUNCTIONS_H_
