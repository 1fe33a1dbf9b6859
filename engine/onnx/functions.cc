#include "engine/onnx/functions.h"

#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <map>
#include <tuple>

#include "base/status.h"

namespace ragtime {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// Functions that call others twice would double a file at each level.
constexpr int64_t kMostInlinedNodes = 1 << 20;
constexpr size_t kMostInlinedBytes = size_t{1} << 30;

// These are newer than the messages that we link.
enum Field { kNodeOverload = 8, kFunctionDefaults = 11, kFunctionOverload = 13 };

// An inlined node keeps its function's opset in this field, which is far from those that ONNX uses.
constexpr int kNodeOpset = 1 << 20;

std::string_view Domain(std::string_view name) { return name == "ai.onnx" ? "" : name; }

std::vector<std::string> NewerField(const google::protobuf::UnknownFieldSet& fields, Field number) {
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.push_back(field.length_delimited());
  }
  return values;
}

// Makes a function's nodes into those of one call.
class Call {
 public:
  Call(const onnx::FunctionProto& function, const onnx::NodeProto& caller, std::string prefix)
      : prefix_(std::move(prefix)) {
    for (const onnx::OperatorSetIdProto& opset : function.opset_import())
      opsets_[Domain(opset.domain())] = opset.version();
    for (int i = 0; i < function.input_size(); ++i)
      arguments_[function.input(i)] = i < caller.input_size() ? caller.input(i) : "";
    for (const std::string& bytes : NewerField(function.unknown_fields(), kFunctionDefaults)) {
      onnx::AttributeProto fallback;
      if (fallback.ParseFromString(bytes)) attributes_[fallback.name()] = fallback;
    }
    for (const onnx::AttributeProto& given : caller.attribute()) attributes_[given.name()] = given;
  }

  std::string Renamed(const std::string& name) const {
    const auto argument = arguments_.find(name);
    return argument != arguments_.end() ? argument->second : name.empty() ? name : prefix_ + name;
  }

  void Adapt(Nodes& nodes) const {
    for (onnx::NodeProto& node : nodes) {
      if (const auto opset = opsets_.find(Domain(node.domain())); opset != opsets_.end())
        node.mutable_unknown_fields()->AddVarint(kNodeOpset, opset->second);
      if (!node.name().empty()) node.set_name(prefix_ + node.name());
      for (std::string& name : *node.mutable_input()) name = Renamed(name);
      for (std::string& name : *node.mutable_output()) name = Renamed(name);
      for (onnx::AttributeProto& attribute : std::exchange(*node.mutable_attribute(), {})) {
        if (attribute.ref_attr_name().empty()) {
          if (attribute.has_g()) Adapt(*attribute.mutable_g());
          node.add_attribute()->Swap(&attribute);
        } else if (const auto given = attributes_.find(attribute.ref_attr_name());
                   given != attributes_.end()) {
          (*node.add_attribute() = given->second).set_name(attribute.name());
        }
      }
    }
  }

 private:
  void Adapt(onnx::GraphProto& graph) const {
    for (auto& value : *graph.mutable_input()) value.set_name(Renamed(value.name()));
    for (auto& value : *graph.mutable_output()) value.set_name(Renamed(value.name()));
    for (auto& value : *graph.mutable_initializer()) value.set_name(Renamed(value.name()));
    Adapt(*graph.mutable_node());
  }

  const std::string prefix_;
  std::map<std::string_view, int64_t> opsets_;
  std::map<std::string, std::string> arguments_;
  std::map<std::string, onnx::AttributeProto> attributes_;
};

class Inliner {
 public:
  explicit Inliner(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(),
                  NewerField(function.unknown_fields(), kFunctionOverload)}] = &function;
    }
  }

  // Moves `from` to the end of `to`.
  absl::Status Inline(Nodes from, Nodes& to, int depth) {
    if (depth > kMaxNesting)
      return Invalid("subgraphs and calls of functions lie more than {} deep", kMaxNesting);
    for (onnx::NodeProto& node : from) {
      const auto found = functions_.find(
          {node.domain(), node.op_type(), NewerField(node.unknown_fields(), kNodeOverload)});
      if (found != functions_.end()) {
        RAGTIME_ASSIGN_OR_RETURN(Nodes body, BodyOf(*found->second, node));
        RAGTIME_RETURN_IF_ERROR(Inline(std::move(body), to, depth + 1));
        continue;
      }
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (!attribute.has_g()) continue;
        Nodes& inner = *attribute.mutable_g()->mutable_node();
        RAGTIME_RETURN_IF_ERROR(Inline(std::exchange(inner, {}), inner, depth + 1));
      }
      to.Add()->Swap(&node);
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Nodes> BodyOf(const onnx::FunctionProto& function, const onnx::NodeProto& caller) {
    if (caller.input_size() > function.input_size() ||
        caller.output_size() > function.output_size()) {
      return Invalid("a call of function {:?} has more inputs or outputs than the function",
                     function.name());
    }
    nodes_ += function.node_size() + 1;
    bytes_ += function.ByteSizeLong() + caller.ByteSizeLong();
    if (nodes_ > kMostInlinedNodes || bytes_ > kMostInlinedBytes) {
      return Exhausted("its functions come to more than {} nodes or {} bytes", kMostInlinedNodes,
                       kMostInlinedBytes);
    }
    const Call call(function, caller, fmt::format("{}#{}/", function.name(), ++calls_));
    Nodes body = function.node();
    call.Adapt(body);
    for (int i = 0; i < caller.output_size(); ++i) {
      if (caller.output(i).empty()) continue;
      onnx::NodeProto& result = *body.Add();
      result.set_op_type("Identity");
      result.add_input(call.Renamed(function.output(i)));
      result.add_output(caller.output(i));
    }
    return body;
  }

  std::map<std::tuple<std::string, std::string, std::vector<std::string>>,
           const onnx::FunctionProto*>
      functions_;
  int64_t calls_ = 0;
  int64_t nodes_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

absl::Status InlineFunctions(onnx::ModelProto& model) {
  Nodes& nodes = *model.mutable_graph()->mutable_node();
  return Inliner(model).Inline(std::exchange(nodes, {}), nodes, 0);
}

std::optional<int64_t> OpsetInFunction(const onnx::NodeProto& node) {
  for (int i = 0; i < node.unknown_fields().field_count(); ++i) {
    const google::protobuf::UnknownField& field = node.unknown_fields().field(i);
    if (field.number() == kNodeOpset && field.type() == google::protobuf::UnknownField::TYPE_VARINT)
      return static_cast<int64_t>(field.varint());
  }
  return std::nullopt;
}

}  // namespace ragtime
