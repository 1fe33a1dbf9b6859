// What a file declares about its graph's inputs and outputs.

#ifndef RAGTIME_ENGINE_ONNX_PORTS_H_
#define RAGTIME_ENGINE_ONNX_PORTS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ragtime::onnx {
class GraphProto;
class TypeProto;
}  // namespace ragtime::onnx

namespace ragtime {

// The protocols have no maps, so this turns each ZipMap into an Identity of its probabilities. It
// returns the labels of their columns, by the name of the graph's output.
std::map<std::string, std::vector<std::string>> DropZipMaps(onnx::GraphProto& graph);

// Returns what the type is, such as "a map", if no protocol can carry it.
std::optional<std::string> DescribeUnsendable(const onnx::TypeProto& type);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_PORTS_H_
