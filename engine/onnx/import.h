#ifndef RAGTIME_ENGINE_ONNX_IMPORT_H_
#define RAGTIME_ENGINE_ONNX_IMPORT_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"

namespace ragtime {

// Reads an ONNX file and its external data. It checks that the file is a whole graph, but not what
// the nodes mean. What the file declares about outputs and inner values is ignored.
absl::StatusOr<Graph> ImportOnnx(const std::filesystem::path& path);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_IMPORT_H_
