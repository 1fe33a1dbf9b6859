#include "engine/onnx/functions.h"

#include <map>
#include <tuple>
#include <utility>

#include "base/status.h"
#include "ragtime/onnx/model.pb.h"

namespace ragtime {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// Without these limits, functions that each call the next twice would double the graph at each
// level.
constexpr int64_t kMostInlinedNodes = 1 << 20;
constexpr size_t kMostInlinedBytes = size_t{1} << 30;

std::string_view Domain(std::string_view name) { return name == "ai.onnx" ? "" : name; }

// Adapts a copy of a function's nodes to one call: it binds the inputs and the attributes, and
// gives every other name a prefix that is unique to the call.
class FunctionCall {
 public:
  FunctionCall(const onnx::FunctionProto& function, const onnx::NodeProto& caller,
               std::string prefix)
      : prefix_(std::move(prefix)) {
    for (const onnx::OperatorSetIdProto& opset : function.opset_import())
      opsets_[Domain(opset.domain())] = opset.version();
    for (int i = 0; i < function.input_size(); ++i)
      arguments_[function.input(i)] = i < caller.input_size() ? caller.input(i) : "";
    for (const onnx::AttributeProto& fallback : function.attribute_proto())
      attributes_[fallback.name()] = fallback;
    for (const onnx::AttributeProto& given : caller.attribute()) attributes_[given.name()] = given;
  }

  std::string Renamed(const std::string& name) const {
    const auto argument = arguments_.find(name);
    if (argument != arguments_.end()) return argument->second;
    return name.empty() ? name : prefix_ + name;
  }

  void Adapt(Nodes& nodes) const {
    for (onnx::NodeProto& node : nodes) {
      if (const auto opset = opsets_.find(Domain(node.domain())); opset != opsets_.end())
        node.set_function_opset(opset->second);
      if (!node.name().empty()) node.set_name(prefix_ + node.name());
      for (std::string& name : *node.mutable_input()) name = Renamed(name);
      for (std::string& name : *node.mutable_output()) name = Renamed(name);
      BindAttributes(node);
    }
  }

 private:
  // Replaces each reference to one of the function's attributes with its value in this call. A
  // reference to an attribute that has no value is dropped.
  void BindAttributes(onnx::NodeProto& node) const {
    auto unbound = std::exchange(*node.mutable_attribute(), {});
    for (onnx::AttributeProto& attribute : unbound) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) Adapt(*attribute.mutable_g());
        node.add_attribute()->Swap(&attribute);
        continue;
      }
      const auto value = attributes_.find(attribute.ref_attr_name());
      if (value == attributes_.end()) continue;
      onnx::AttributeProto& bound = *node.add_attribute();
      bound = value->second;
      bound.set_name(attribute.name());
    }
  }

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
  explicit Inliner(ParsedModel& model) : model_(model) {
    for (const onnx::FunctionProto& function : model.proto().functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
  }

  // Appends the nodes of `from` to `to`, with each call replaced by its function's body.
  absl::Status Inline(Nodes from, Nodes& to, int depth) {
    if (depth > kMaxNesting)
      return Invalid("subgraphs and calls of functions lie more than {} deep", kMaxNesting);
    for (onnx::NodeProto& node : from) {
      const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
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
    ++calls_;
    nodes_ += function.node_size() + 1;
    const size_t bytes = function.ByteSizeLong() + caller.ByteSizeLong();
    bytes_ += bytes;
    if (nodes_ > kMostInlinedNodes || bytes_ > kMostInlinedBytes) {
      return Exhausted("its functions come to more than {} nodes or {} bytes", kMostInlinedNodes,
                       kMostInlinedBytes);
    }
    RAGTIME_RETURN_IF_ERROR(model_.ChargeForMessages(static_cast<int64_t>(bytes)));
    const FunctionCall call(function, caller, fmt::format("{}#{}/", function.name(), calls_));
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

  ParsedModel& model_;
  // The key is a function's domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*>
      functions_;
  int64_t calls_ = 0;
  int64_t nodes_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

absl::Status InlineFunctions(ParsedModel& model) {
  Nodes& nodes = *model.proto().mutable_graph()->mutable_node();
  return Inliner(model).Inline(std::exchange(nodes, {}), nodes, 0);
}

}  // namespace ragtime
