#include "engine/onnx/import.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "base/status.h"
#include "engine/onnx/external_data.h"
#include "engine/onnx/file_kinds.h"
#include "engine/onnx/functions.h"
#include "engine/onnx/parse.h"
#include "engine/onnx/ports.h"
#include "engine/onnx/tensors.h"
#include "ragtime/onnx/model.pb.h"

namespace ragtime {
namespace {

std::string Domain(const std::string& name) { return name == "ai.onnx" ? "" : name; }

// Sorts the nodes topologically. A file whose nodes are already in order keeps that order.
absl::Status SortNodes(Graph& graph) {
  const int count = static_cast<int>(graph.nodes.size());
  std::vector<int> producer(graph.values.size(), -1);
  for (int i = 0; i < count; ++i) {
    for (const ValueId output : graph.nodes[i].outputs) producer[output] = i;
  }
  std::vector<std::vector<int>> readers(count);
  std::vector<int> waiting(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < count; ++i) {
    for (const ValueId input : graph.nodes[i].inputs) {
      if (input == kNoValue || producer[input] < 0) continue;
      readers[producer[input]].push_back(i);
      ++waiting[i];
    }
    if (waiting[i] == 0) ready.push(i);
  }

  std::vector<Node> sorted;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[next]));
    for (const int reader : readers[next]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (int i = 0; i < count; ++i) {
    if (waiting[i] > 0) return Invalid("{} depends on a cycle", graph.nodes[i].Label());
  }
  graph.nodes = std::move(sorted);
  return absl::OkStatus();
}

// Returns the tensor that a Constant node stands for.
absl::StatusOr<Tensor> ConstantOf(const Node& node, const TensorImporter& tensors) {
  if (node.attributes.size() != 1 || node.outputs.size() != 1) {
    return Invalid("it must have one attribute and one output");
  }
  const auto& [name, value] = *node.attributes.begin();
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* one = std::get_if<int64_t>(&value)) return Tensor::Of<int64_t>({}, {*one});
  if (const auto* one = std::get_if<float>(&value)) return Tensor::Of<float>({}, {*one});
  if (const auto* list = std::get_if<Shape>(&value)) {
    return Tensor::Of<int64_t>({std::ssize(*list)}, *list);
  }
  if (const auto* list = std::get_if<std::vector<float>>(&value)) {
    return Tensor::Of<float>({std::ssize(*list)}, *list);
  }
  if (const auto* one = std::get_if<std::string>(&value))
    return tensors.Strings({}, [&](int64_t) -> std::string_view { return *one; });
  if (const auto* list = std::get_if<std::vector<std::string>>(&value))
    return tensors.Strings({std::ssize(*list)},
                           [&](int64_t i) -> std::string_view { return (*list)[i]; });
  return Unsupported("attribute {:?} is not supported", name);
}

// Returns what an empty optional of this type holds in place of an element.
absl::StatusOr<Tensor> StandInFor(const onnx::TypeProto& type) {
  const onnx::TypeProto::Tensor& element =
      (type.has_sequence_type() ? type.sequence_type().elem_type() : type).tensor_type();
  RAGTIME_ASSIGN_OR_RETURN(const DType dtype, ImportDType(element.elem_type()));
  const Shape shape(element.shape().dim_size() + (type.has_sequence_type() ? 1 : 0), 0);
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));
  return Tensor(dtype, shape, Buffer::Adopt(std::string(ElementBytes(dtype), '\0')));
}

// Imports one graph or subgraph.
class Importer {
 public:
  struct File {
    TensorImporter& tensors;
    std::unordered_map<std::string, int64_t> opsets;
  };

  explicit Importer(const File& file, Importer* outer = nullptr) : file_(file), outer_(outer) {}

  absl::StatusOr<Graph> Import(onnx::GraphProto& proto) {
    for (onnx::SparseTensorProto& sparse : *proto.mutable_sparse_initializer()) {
      const std::string name = sparse.values().name();
      RAGTIME_RETURN_IF_ERROR(AddInitializer(name, file_.tensors.ImportSparse(sparse)));
    }
    for (onnx::TensorProto& initializer : *proto.mutable_initializer()) {
      RAGTIME_RETURN_IF_ERROR(
          AddInitializer(initializer.name(), file_.tensors.Import(initializer)));
    }
    for (const onnx::ValueInfoProto& input : proto.input()) {
      RAGTIME_RETURN_IF_ERROR(Within(fmt::format("input {:?}", input.name()), AddInput(input)));
    }
    for (const onnx::NodeProto& node : proto.node()) {
      for (const std::string& output : node.output()) {
        if (!output.empty()) RAGTIME_RETURN_IF_ERROR(Define(output).status());
      }
    }
    for (onnx::NodeProto& node : *proto.mutable_node()) RAGTIME_RETURN_IF_ERROR(AddNode(node));
    std::set<std::string> listed;
    for (const onnx::ValueInfoProto& output : proto.output()) {
      // A model's outputs are identified by name, so a repeated one is dropped. A subgraph's are
      // identified by position, so all are kept.
      if (outer_ == nullptr && !listed.insert(output.name()).second) continue;
      RAGTIME_ASSIGN_OR_RETURN(const ValueId id,
                               Within("the graph's outputs", Find(output.name())));
      graph_.outputs.push_back({output.name(), id});
      if (outer_ == nullptr) NoteUnsendable("output", output);
    }
    if (graph_.outputs.empty()) return Invalid("the graph has no outputs");
    RAGTIME_RETURN_IF_ERROR(SortNodes(graph_));
    return std::move(graph_);
  }

 private:
  // Such a port is reported later, together with any operators that are missing.
  bool NoteUnsendable(std::string_view kind, const onnx::ValueInfoProto& port) {
    const std::optional<std::string> what = DescribeUnsendable(port.type());
    if (what)
      graph_.lacks.push_back(fmt::format("{} {} is {}, which no protocol can carry", kind,
                                         Quoted(port.name()), *what));
    return what.has_value();
  }

  absl::StatusOr<ValueId> Define(const std::string& name) {
    const ValueId id = graph_.AddValue(name);
    if (!ids_.emplace(name, id).second) return Invalid("{:?} is defined twice", name);
    return id;
  }

  // Looks up a value. One that an outer graph defines is captured, as an extra input of this graph.
  absl::StatusOr<ValueId> Find(const std::string& name) {
    if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
    if (outer_ == nullptr) return Invalid("nothing defines {:?}", name);
    RAGTIME_ASSIGN_OR_RETURN(const ValueId captured, outer_->Find(name));
    RAGTIME_ASSIGN_OR_RETURN(const ValueId id, Define(name));
    captured_.push_back(captured);
    ++graph_.captures;
    graph_.inputs.push_back({id});
    return id;
  }

  absl::Status AddInitializer(const std::string& name, absl::StatusOr<Tensor> tensor) {
    const absl::StatusOr<ValueId> id = tensor.ok() ? Define(name) : tensor.status();
    if (!id.ok()) return Within(fmt::format("weight {:?}", name), id.status());
    graph_.values[*id].SetConstant(*std::move(tensor));
    return absl::OkStatus();
  }

  absl::Status AddInput(const onnx::ValueInfoProto& proto) {
    // Old files list their weights among the inputs.
    const auto known = ids_.find(proto.name());
    if (known != ids_.end() && graph_.values[known->second].constant) return absl::OkStatus();
    RAGTIME_ASSIGN_OR_RETURN(const ValueId id, Define(proto.name()));
    Graph::Input& input = graph_.inputs.emplace_back(Graph::Input{id});
    if (outer_ != nullptr) {
      // A subgraph's inputs get their types and shapes from the node's inputs. Only the declared
      // rank is kept, since it says whether a Loop's counter is a scalar or a list of one.
      const int rank = proto.type().tensor_type().shape().dim_size();
      graph_.values[id].info.shape.assign(rank, Dim::Unknown());
      return absl::OkStatus();
    }

    if (NoteUnsendable("input", proto)) return absl::OkStatus();
    const onnx::TypeProto::Tensor& type = proto.type().tensor_type();
    ValueInfo& info = graph_.values[id].info;
    RAGTIME_ASSIGN_OR_RETURN(info.dtype, ImportDType(type.elem_type()));
    info.has_rank = type.has_shape();
    for (const onnx::TensorShapeProto::Dimension& dim : type.shape().dim()) {
      const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
      info.shape.push_back(fixed ? Dim(dim.dim_value()) : Dim::Unknown());
      input.axis_names.push_back(dim.dim_param());
    }
    return absl::OkStatus();
  }

  absl::Status AddNode(onnx::NodeProto& proto) {
    const std::string domain = Domain(proto.domain());
    Node node = {
        .op = domain.empty() ? proto.op_type() : domain + "." + proto.op_type(),
        .name = proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name()};
    if (const auto opset = file_.opsets.find(domain); opset != file_.opsets.end()) {
      node.opset = opset->second;
    } else if (domain.empty() && !proto.has_function_opset()) {
      return Invalid("the file does not say which opset it uses");
    }
    if (proto.has_function_opset()) node.opset = proto.function_opset();
    RAGTIME_RETURN_IF_ERROR(Within(node.Label(), Connect(proto, node)));
    if (node.op == "Constant") {
      RAGTIME_ASSIGN_OR_RETURN(Tensor tensor,
                               Within(node.Label(), ConstantOf(node, file_.tensors)));
      if (!std::holds_alternative<Tensor>(node.attributes.begin()->second) &&
          tensor.dtype() != DType::kString)
        RAGTIME_RETURN_IF_ERROR(file_.tensors.ChargeFor(tensor));
      graph_.values[node.outputs[0]].SetConstant(std::move(tensor));
    } else {
      graph_.nodes.push_back(std::move(node));
    }
    return absl::OkStatus();
  }

  absl::Status Connect(onnx::NodeProto& proto, Node& node) {
    for (const std::string& name : proto.input()) {
      ValueId& id = node.inputs.emplace_back(kNoValue);
      if (name.empty()) continue;
      RAGTIME_ASSIGN_OR_RETURN(id, Find(name));
    }
    // Omitted outputs at the end are dropped. Any other becomes a value that nothing reads.
    auto& outputs = *proto.mutable_output();
    while (!outputs.empty() && outputs.rbegin()->empty()) outputs.RemoveLast();
    for (const std::string& name : outputs) {
      node.outputs.push_back(name.empty() ? graph_.AddValue("") : ids_.at(name));
    }
    auto& attributes = *proto.mutable_attribute();
    std::sort(attributes.begin(), attributes.end(),
              [](const auto& a, const auto& b) { return a.name() < b.name(); });
    for (onnx::AttributeProto& attribute : attributes) {
      RAGTIME_ASSIGN_OR_RETURN(node.attributes[attribute.name()],
                               Within(fmt::format("attribute {:?}", attribute.name()),
                                      ImportAttribute(attribute, node)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Attribute> ImportAttribute(onnx::AttributeProto& proto, Node& node) {
    using Proto = onnx::AttributeProto;
    switch (proto.type()) {
      case Proto::INT:
        return proto.i();
      case Proto::FLOAT:
        return proto.f();
      case Proto::STRING:
        return proto.s();
      case Proto::INTS:
        return Shape(proto.ints().begin(), proto.ints().end());
      case Proto::FLOATS:
        return std::vector<float>(proto.floats().begin(), proto.floats().end());
      case Proto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case Proto::TENSOR:
        if (node.op == "Constant") return file_.tensors.Import(*proto.mutable_t());
        return file_.tensors.ImportWithData(*proto.mutable_t());
      case Proto::SPARSE_TENSOR:
        if (node.op == "Constant")
          return file_.tensors.ImportSparse(*proto.mutable_sparse_tensor());
        return Unsupported("only a Constant may have a sparse tensor");
      case Proto::TYPE_PROTO:
        if (node.op == "Optional") return StandInFor(proto.tp());
        return Unsupported("only an Optional may have a type");
      case Proto::GRAPH: {
        Importer inner(file_, this);
        RAGTIME_ASSIGN_OR_RETURN(Graph subgraph, inner.Import(*proto.mutable_g()));
        node.inputs.insert(node.inputs.end(), inner.captured_.begin(), inner.captured_.end());
        return std::make_shared<const Graph>(std::move(subgraph));
      }
      default:
        return Unsupported("type {} is not supported", Proto::AttributeType_Name(proto.type()));
    }
  }

  const File& file_;
  Importer* const outer_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
  std::vector<ValueId> captured_;  // These are ids in the outer graph.
};

// Adds the locations of external data that a part of a model names.
void AddLocations(const onnx::GraphProto& graph, std::set<std::string>& locations);

void AddLocations(const onnx::TensorProto& tensor, std::set<std::string>& locations) {
  if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") locations.insert(entry.value());
  }
}

void AddLocations(const onnx::SparseTensorProto& tensor, std::set<std::string>& locations) {
  AddLocations(tensor.values(), locations);
  AddLocations(tensor.indices(), locations);
}

void AddLocations(const onnx::AttributeProto& attribute, std::set<std::string>& locations) {
  if (attribute.has_sparse_tensor()) AddLocations(attribute.sparse_tensor(), locations);
  if (attribute.has_t()) AddLocations(attribute.t(), locations);
  if (attribute.has_g()) AddLocations(attribute.g(), locations);
}

void AddLocations(const onnx::NodeProto& node, std::set<std::string>& locations) {
  for (const onnx::AttributeProto& attribute : node.attribute()) AddLocations(attribute, locations);
}

void AddLocations(const onnx::GraphProto& graph, std::set<std::string>& locations) {
  for (const onnx::TensorProto& tensor : graph.initializer()) AddLocations(tensor, locations);
  for (const onnx::SparseTensorProto& tensor : graph.sparse_initializer())
    AddLocations(tensor, locations);
  for (const onnx::NodeProto& node : graph.node()) AddLocations(node, locations);
}

// Removes the initialisers of the `kept_inputs` from the graph, and returns them by name.
absl::StatusOr<std::map<std::string, Tensor>> TakeDefaults(onnx::GraphProto& graph,
                                                           const std::set<std::string>& kept_inputs,
                                                           TensorImporter& tensors) {
  std::map<std::string, Tensor> defaults;
  auto& initializers = *graph.mutable_initializer();
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const std::string& name = input.name();
    if (!kept_inputs.contains(name)) continue;
    const auto found = std::ranges::find(initializers, name, &onnx::TensorProto::name);
    if (found == initializers.end()) continue;
    RAGTIME_ASSIGN_OR_RETURN(
        defaults[name], Within(fmt::format("weight {:?}", name), tensors.ImportWithData(*found)));
    initializers.erase(found);
  }
  return defaults;
}

std::map<std::string, Shape> DeclaredOutputShapes(const onnx::GraphProto& graph) {
  std::map<std::string, Shape> shapes;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    const onnx::TypeProto::Tensor& type = output.type().tensor_type();
    if (!type.has_shape()) continue;
    Shape shape;
    for (const onnx::TensorShapeProto::Dimension& dim : type.shape().dim()) {
      shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : -1);
    }
    shapes[output.name()] = shape;
  }
  return shapes;
}

absl::Status NotAModel(const std::filesystem::path& path) {
  const std::string problem =
      fmt::format("{:?} is damaged, or is not an ONNX model", path.string());
  if (const std::optional<FileKind> kind = FileKind::Of(path)) {
    return Invalid("{}. It is {}: {}", problem, kind->description, kind->cure);
  }
  return Invalid("{}. If a copy or a download was cut short, repeat it", problem);
}

}  // namespace

absl::StatusOr<OnnxFile> OnnxFile::Read(const std::filesystem::path& path,
                                        std::shared_ptr<MemoryBudget> budget) {
  OnnxFile file;
  RAGTIME_ASSIGN_OR_RETURN(
      file.file_, Within(fmt::format("cannot open {:?}", path.string()), OpenFile::Open(path)));
  absl::StatusOr<std::shared_ptr<ParsedModel>> model = ParsedModel::Parse(*file.file_, budget);
  if (absl::IsDataLoss(model.status()) || (model.ok() && !(*model)->proto().has_graph()))
    return NotAModel(path);
  RAGTIME_ASSIGN_OR_RETURN(file.model_, std::move(model));
  file.budget_ = std::move(budget);
  return file;
}

std::vector<std::filesystem::path> OnnxFile::ExternalFiles() const {
  std::set<std::string> locations;
  AddLocations(model_->proto().graph(), locations);
  for (const onnx::FunctionProto& function : model_->proto().functions()) {
    for (const onnx::NodeProto& node : function.node()) AddLocations(node, locations);
    for (const onnx::AttributeProto& fallback : function.attribute_proto()) {
      AddLocations(fallback, locations);
    }
  }
  std::vector<std::filesystem::path> files;
  for (const std::string& location : locations) {
    std::ranges::move(ExternalDataPaths(file_->path(), location), std::back_inserter(files));
  }
  return files;
}

absl::StatusOr<OnnxFile::Imported> OnnxFile::Import(const std::set<std::string>& kept_inputs) && {
  const std::shared_ptr<ParsedModel> owned = std::move(model_);  // Freed on return.
  onnx::ModelProto& model = owned->proto();
  TensorImporter tensors(std::move(file_), budget_);
  Importer::File file = {tensors};
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    file.opsets[Domain(opset.domain())] = opset.version();
  }
  for (const onnx::FunctionProto& function : model.functions()) {
    for (const onnx::OperatorSetIdProto& opset : function.opset_import())
      file.opsets.try_emplace(Domain(opset.domain()), opset.version());
  }
  RAGTIME_RETURN_IF_ERROR(InlineFunctions(*owned));

  Imported imported;
  imported.interface.labels = DropZipMaps(*model.mutable_graph());
  imported.interface.output_shapes = DeclaredOutputShapes(model.graph());
  RAGTIME_ASSIGN_OR_RETURN(auto defaults,
                           TakeDefaults(*model.mutable_graph(), kept_inputs, tensors));
  RAGTIME_ASSIGN_OR_RETURN(imported.graph, Importer(file).Import(*model.mutable_graph()));
  for (Graph::Input& input : imported.graph.inputs) {
    input.default_value = defaults[imported.graph.values[input.value].name];
  }
  return imported;
}

absl::StatusOr<Graph> ImportOnnx(const std::filesystem::path& path,
                                 std::shared_ptr<MemoryBudget> budget) {
  RAGTIME_ASSIGN_OR_RETURN(OnnxFile file, OnnxFile::Read(path, std::move(budget)));
  RAGTIME_ASSIGN_OR_RETURN(OnnxFile::Imported imported, std::move(file).Import({}));
  return std::move(imported.graph);
}

}  // namespace ragtime
