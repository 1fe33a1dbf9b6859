#ifndef RAGTIME_ENGINE_ONNX_IMPORT_H_
#define RAGTIME_ENGINE_ONNX_IMPORT_H_

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"

namespace onnx {
class ModelProto;
}  // namespace onnx

namespace ragtime {

// What a file says about its outputs, beyond what its graph holds.
struct OnnxInterface {
  // The shapes that the file declares for its outputs, with -1 for an open size. Nothing checks
  // them.
  std::map<std::string, Shape> output_shapes;
};

// An ONNX file that has been parsed, but whose external data has not been read.
class OnnxFile {
 public:
  struct Imported {
    Graph graph;
    OnnxInterface interface;
  };

  static absl::StatusOr<OnnxFile> Read(const std::filesystem::path& path);

  // Every place where Import may look for external data.
  std::vector<std::filesystem::path> ExternalFiles() const;

  // Reads the external data. It checks that the file is a whole graph, but not what the nodes mean.
  // The graph has nothing of what the file declares about outputs and inner values.
  //
  // An initialiser that the file also lists as an input becomes a constant, unless `kept_inputs`
  // names it.
  absl::StatusOr<Imported> Import(const std::set<std::string>& kept_inputs) &&;

 private:
  std::filesystem::path path_;
  std::shared_ptr<onnx::ModelProto> model_;
};

// Reads and imports a file, with every initialiser as a constant.
absl::StatusOr<Graph> ImportOnnx(const std::filesystem::path& path);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_IMPORT_H_
