#ifndef RAGTIME_ENGINE_ONNX_FUNCTIONS_H_
#define RAGTIME_ENGINE_ONNX_FUNCTIONS_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"

namespace onnx {
class ModelProto;
class NodeProto;
}  // namespace onnx

namespace ragtime {

// How deep subgraphs, and calls of functions, may lie within one another.
inline constexpr int kMaxNesting = 24;

// Replaces each call of one of the model's own functions with the function's nodes.
absl::Status InlineFunctions(onnx::ModelProto& model);

// The opset of a node that came from a function, which may import other opsets than its model.
std::optional<int64_t> OpsetInFunction(const onnx::NodeProto& node);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_FUNCTIONS_H_
