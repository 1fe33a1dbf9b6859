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

namespace ragtime {

class OpenFile;
class ParsedModel;

// What a file says about its outputs, beyond what its graph holds.
struct OnnxInterface {
  // The shapes that the file declares for its outputs, with -1 for a dynamic size. Nothing checks
  // them.
  std::map<std::string, Shape> output_shapes;
  // For each output of a ZipMap, the labels of its columns.
  std::map<std::string, std::vector<std::string>> labels;
};

// An ONNX file that has been parsed, but whose weights have not been read.
class OnnxFile {
 public:
  struct Imported {
    Graph graph;
    OnnxInterface interface;
  };

  // All the memory that this and Import take is charged to `budget`, which may be null.
  static absl::StatusOr<OnnxFile> Read(const std::filesystem::path& path,
                                       std::shared_ptr<MemoryBudget> budget);

  // Returns every path at which Import may look for external data.
  std::vector<std::filesystem::path> ExternalFiles() const;

  // Builds the graph, with its weights as deferred constants that keep their files open. It checks
  // that the graph is well formed, but not what its nodes mean. The types and shapes that the file
  // declares for outputs and inner values are left out of the graph.
  //
  // An initialiser that the file also lists as an input becomes a constant, unless `kept_inputs`
  // names it.
  absl::StatusOr<Imported> Import(const std::set<std::string>& kept_inputs) &&;

 private:
  std::shared_ptr<const OpenFile> file_;
  std::shared_ptr<ParsedModel> model_;
  std::shared_ptr<MemoryBudget> budget_;
};

// Reads and imports a file, with every initialiser as a constant.
absl::StatusOr<Graph> ImportOnnx(const std::filesystem::path& path,
                                 std::shared_ptr<MemoryBudget> budget);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_IMPORT_H_
