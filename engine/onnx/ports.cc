#include "engine/onnx/ports.h"

#include "base/status.h"
#include "engine/onnx/tensors.h"
#include "ragtime/onnx/model.pb.h"

namespace ragtime {

std::map<std::string, std::vector<std::string>> DropZipMaps(onnx::GraphProto& graph) {
  std::map<std::string, std::vector<std::string>> by_value, by_output;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.input_size() != 1 || node.output_size() != 1) continue;
    if (node.op_type() == "Identity" && by_value.contains(node.input(0)))
      by_value[node.output(0)] = by_value[node.input(0)];
    if (node.op_type() != "ZipMap" || node.domain() != "ai.onnx.ml") continue;
    std::vector<std::string>& labels = by_value[node.output(0)];
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      for (const int64_t number : attribute.ints()) labels.push_back(std::to_string(number));
      labels.insert(labels.end(), attribute.strings().begin(), attribute.strings().end());
    }
    node.set_op_type("Identity");
    node.clear_domain();
    node.clear_attribute();
    node.set_function_opset(1);
  }
  for (onnx::ValueInfoProto& output : *graph.mutable_output()) {
    if (!by_value.contains(output.name())) continue;
    by_output[output.name()] = by_value[output.name()];
    output.clear_type();
  }
  return by_output;
}

std::optional<std::string> DescribeUnsendable(const onnx::TypeProto& type) {
  if (type.has_sequence_type()) return "a sequence";
  if (type.has_optional_type()) return "an optional";
  if (type.has_map_type()) return "a map";
  if (type.has_sparse_tensor_type()) return "a sparse tensor";
  if (type.has_opaque_type()) return "opaque";
  const int number = type.tensor_type().elem_type();
  if (number == 0 || DTypeNumbered(number, kSendable)) return std::nullopt;
  return NameOfOnnxType(number);
}

}  // namespace ragtime
