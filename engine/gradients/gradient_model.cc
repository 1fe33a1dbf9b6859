#include "engine/gradients/gradient_model.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/framework/axes.h"
#include "engine/gradients/nodes.h"
#include "engine/lowering/expansion.h"
#include "engine/model/fill_in.h"
#include "engine/passes/validate.h"

namespace ragtime {
namespace {

constexpr TypeSet kAllFloats = kFloats | kHalves;

DType ComputedType(DType dtype) { return kHalves.Has(dtype) ? DType::kFloat32 : dtype; }

// Returns the only candidate, or else the one that has the usual name.
absl::StatusOr<int> ChooseOne(const char* kind, const std::vector<TensorSpec>& specs,
                              const std::vector<int>& candidates, std::string_view usual) {
  if (candidates.size() == 1) return candidates[0];
  std::vector<std::string> names;
  for (const int i : candidates) {
    if (specs[i].name == usual) return i;
    names.push_back(Quoted(specs[i].name));
  }
  if (names.empty()) return Invalid("the model has no {} that has a gradient", kind);
  return Invalid("the gradient's {} must be named, since it could be any of {}", kind,
                 absl::StrJoin(names, ", "));
}

absl::StatusOr<int> UsualInput(const Signature& signature) {
  std::vector<int> candidates;
  for (int i = 0; i < std::ssize(signature.inputs); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    const auto is_mask = [&](const Mask& mask) {
      return mask.input == i && mask.kind != Mask::kPaddingIds;
    };
    const bool may_be_ids = kIntegers.Has(spec.dtype) && !spec.SequenceShape().empty();
    if (CanFillIn(spec) || std::ranges::any_of(signature.masks, is_mask)) continue;
    if (kAllFloats.Has(spec.dtype) || may_be_ids) candidates.push_back(i);
  }
  return ChooseOne("input", signature.inputs, candidates, "input_ids");
}

absl::StatusOr<int> UsualOutput(const Signature& signature) {
  std::vector<int> candidates;
  for (int i = 0; i < std::ssize(signature.outputs); ++i) {
    if (kAllFloats.Has(signature.outputs[i].dtype)) candidates.push_back(i);
  }
  return ChooseOne("output", signature.outputs, candidates, "logits");
}

// A value with respect to which the gradient is taken: the input, or an embedding of it.
struct Source {
  ValueId value;
  std::vector<Node> rearrangements;  // The nodes that lead from the ids to an embedding's indices.
  ValueId unscaled = kNoValue;
  ValueId variable = kNoValue;
};

// Finds the lookups in tables of weights whose indices are the ids. Pixels and sound may come as
// integers too, and are then taken where they are cast to floats.
std::vector<Source> FindSources(const Graph& graph, ValueId input, bool& are_embeddings) {
  are_embeddings = false;
  if (kAllFloats.Has(graph.info(input).dtype)) return {{input}};
  std::map<ValueId, std::vector<Node>> copies = {{input, {}}};
  std::vector<Source> embeddings, casts;
  for (const Node& node : graph.nodes) {
    const ValueInfo& result = graph.info(node.outputs[0]);
    const bool is_float = kAllFloats.Has(result.dtype);
    if (node.op == "Gather" && copies.contains(node.inputs[1])) {
      const ValueInfo& table = graph.info(node.inputs[0]);
      if (is_float && table.layout == kNoLayout && table.rank() == 2 &&
          node.Get<int64_t>("axis", 0) == 0 && result.layout == kInputsLayout)
        embeddings.push_back({node.outputs[0], copies[node.inputs[1]]});
    } else if (node.IsOneOf("Cast Flatten Identity Reshape Squeeze Transpose Unsqueeze") &&
               copies.contains(node.inputs[0])) {
      std::vector<Node> before = copies[node.inputs[0]];
      if (!node.IsOneOf("Cast Identity")) before.push_back(node);
      if (is_float) {
        casts.push_back({node.outputs[0], std::move(before)});
      } else {
        copies[node.outputs[0]] = std::move(before);
      }
    }
  }
  are_embeddings = !embeddings.empty();
  return are_embeddings ? embeddings : casts;
}

class GradientAdder {
 public:
  GradientAdder(const GradientPath& path, const Target& target, Graph& graph, Signature& signature)
      : path_(path),
        input_(signature.inputs[path.input]),
        output_(signature.outputs[path.output]),
        target_(target),
        graph_(graph),
        signature_(signature) {}

  absl::Status Run() {
    if (!input_.has_rank || !output_.has_rank)
      return Invalid("a gradient needs an input and an output whose ranks are known");
    sources_ = FindSources(graph_, graph_.inputs[path_.input].value, are_embeddings_);
    if (sources_.empty()) {
      return Invalid(
          "it holds integers, which have a gradient only if the graph looks their embeddings up or "
          "casts them to floats, with no more than a reshape on the way");
    }
    const ValueId element = AddInput(DType::kInt64, {TensorSpec::kDynamic});
    const ValueId scale = AddInput(DType::kFloat64, {});

    Validator validator(graph_, target_);
    const auto emit = [&](Node node) {
      graph_.nodes.push_back(std::move(node));
      return validator.Visit(graph_.nodes.back()).status();
    };
    const Node named = {.op = ops::kGradient, .name = output_.name};
    Expansion e(graph_, named, target_.isa, emit);
    std::map<ValueId, ValueId> replacements;
    const auto interpose = [&](ValueId value) {
      const auto source = std::ranges::find(sources_, value, &Source::value);
      if (source != sources_.end()) replacements[value] = Interpose(e, *source, scale);
    };
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    interpose(graph_.inputs[path_.input].value);
    for (Node& node : nodes) {
      for (ValueId& id : node.inputs) id = replacements.contains(id) ? replacements[id] : id;
      const ValueId first_output = node.outputs[0];
      RAGTIME_RETURN_IF_ERROR(emit(std::move(node)));
      interpose(first_output);
    }
    for (Graph::Output& output : graph_.outputs) {
      if (replacements.contains(output.value)) output.value = replacements[output.value];
    }
    AddOutputs(e, element);
    return e.status();
  }

 private:
  // The value has no name, since errors name only the inputs that the caller sends.
  ValueId AddInput(DType dtype, const Shape& shape) {
    const ValueId id = graph_.AddValue("");
    graph_.values[id].info = {.dtype = dtype, .shape = Dims(shape.size(), Dim::Unknown())};
    graph_.inputs.push_back({id});
    signature_.inputs.push_back({.dtype = dtype, .shape = shape, .counts_as_rows = false});
    return id;
  }

  // Returns what the source's readers read from now on.
  static ValueId Interpose(Expansion& e, Source& source, ValueId scale) {
    const DType dtype = e.info(source.value).dtype;
    source.unscaled = e.Cast(source.value, ComputedType(dtype));
    source.variable =
        e(ops::kVariable, {e("Mul", {source.unscaled, e.Cast(scale, ComputedType(dtype))})});
    return e.Cast(source.variable, dtype);
  }

  // Gives a value in the shape of a source the axes of the input.
  ValueId ArrangeLikeInput(Expansion& e, const Source& source, ValueId value) const {
    for (auto node = source.rearrangements.rbegin(); node != source.rearrangements.rend(); ++node) {
      if (node->op == "Transpose") {
        const int rank = e.RankOf(node->inputs[0]);
        Shape order = InverseOrder(TransposeOrder(node->Get("perm", Shape()), rank));
        if (are_embeddings_) order.push_back(rank);
        value = e.Transpose(value, order);
        continue;
      }
      ValueId shape = e("Shape", {node->inputs[0]});
      if (are_embeddings_) shape = e.Concat({shape, e.Size(value, -1)});
      value = e("Reshape", {value, shape}, {{"allowzero", int64_t{1}}});
    }
    return value;
  }

  // Several embeddings of the ids lie side by side. Several casts stand for one value.
  ValueId Join(Expansion& e, const std::vector<ValueId>& parts) const {
    ValueId all = ArrangeLikeInput(e, sources_[0], parts[0]);
    for (size_t i = 1; i < parts.size(); ++i) {
      const ValueId part = e.Cast(ArrangeLikeInput(e, sources_[i], parts[i]), e.info(all).dtype);
      all = are_embeddings_ ? e.Concat({all, part}, -1) : e("Add", {all, part});
    }
    return all;
  }

  void AddOutputs(Expansion& e, ValueId element) {
    ValueId y = e.Cast(graph_.outputs[path_.output].value, ComputedType(output_.dtype));
    if (output_.batch_axis) y = e("Squeeze", {y, e.List({*output_.batch_axis})});
    const std::vector<ValueId> chosen = e.Add({.op = ops::kChooseElement, .inputs = {y, element}},
                                              ops::ChooseElementOutput::kCount);
    Node node = {.op = ops::kGradient,
                 .inputs = {y, chosen[ops::ChooseElementOutput::kOneHot]},
                 .attributes = {{ops::kRefusesZeros, int64_t{1}}}};
    for (const Source& source : sources_) node.inputs.push_back(source.variable);
    const std::vector<ValueId> gradients = e.Add(std::move(node), sources_.size());
    std::vector<ValueId> products(sources_.size());
    for (size_t i = 0; i < products.size(); ++i)
      products[i] = e("Mul", {gradients[i], sources_[i].unscaled});
    const ValueId gradient = Join(e, gradients);
    if (!e.status().ok()) return;

    TensorSpec spec = {.dtype = e.info(gradient).dtype,
                       .shape = input_.shape,
                       .batch_axis = input_.batch_axis,
                       .sequence_axis = input_.sequence_axis};
    if (are_embeddings_) {
      const Dim width =
          e.info(gradient).rank() > 0 ? e.info(gradient).shape.back() : Dim::Unknown();
      spec.shape.push_back(width.is_number() ? width.number() : TensorSpec::kDynamic);
    }
    AddOutput("ragtime.gradient", gradient, spec);
    ExtendMasks({});
    AddScores(e, Join(e, products), spec);
    const TensorSpec indices = {.dtype = DType::kInt64,
                                .shape = {std::ssize(output_.SequenceShape())}};
    AddOutput("ragtime.element", chosen[ops::ChooseElementOutput::kIndices], indices);
    for (const char* name : {"ragtime.value", "ragtime.baseline_value"})
      AddOutput(name, chosen[ops::ChooseElementOutput::kValue], {.dtype = e.info(y).dtype});
  }

  // An input without a sequence axis, such as an image, has a score for each element.
  void AddScores(Expansion& e, ValueId products, TensorSpec spec) {
    Shape summed;
    for (int axis = static_cast<int>(spec.shape.size()); axis-- > 0;) {
      const bool is_own = axis < std::ssize(input_.shape);
      if (is_own &&
          (!input_.sequence_axis || axis == input_.sequence_axis || axis == input_.batch_axis))
        continue;
      summed.push_back(axis);
      spec.shape.erase(spec.shape.begin() + axis);
      if (spec.batch_axis > axis) --*spec.batch_axis;
      if (spec.sequence_axis > axis) --*spec.sequence_axis;
    }
    if (!summed.empty())
      products = e("ReduceSum", {products, e.List(summed)}, {{"keepdims", int64_t{0}}});
    AddOutput("ragtime.scores", products, std::move(spec));
    ExtendMasks(summed);
  }

  void AddOutput(const char* name, ValueId value, TensorSpec spec) {
    spec.name = name;
    signature_.outputs.push_back(std::move(spec));
    graph_.outputs.push_back({name, value});
  }

  // The last output has the input's axes but for the `summed` ones, so the same masks cover them.
  void ExtendMasks(const Shape& summed) {
    const int output = static_cast<int>(signature_.outputs.size()) - 1;
    for (Mask& mask : signature_.masks) {
      for (const InputAxis at : mask.axes.inputs) {
        if (at.input != path_.input || std::ranges::count(summed, at.axis) > 0) continue;
        const auto gone =
            std::ranges::count_if(summed, [&](int64_t axis) { return axis < at.axis; });
        mask.axes.outputs.push_back({output, at.axis - static_cast<int>(gone), !mask.axes.span});
      }
    }
  }

  const GradientPath path_;
  const TensorSpec input_;
  const TensorSpec output_;
  const Target& target_;
  Graph& graph_;
  Signature& signature_;
  std::vector<Source> sources_;
  bool are_embeddings_ = false;
};

}  // namespace

absl::StatusOr<GradientPath> GradientPath::Find(const Signature& signature,
                                                const std::string& input,
                                                const std::string& output) {
  GradientPath path = {};
  RAGTIME_ASSIGN_OR_RETURN(path.input,
                           input.empty() ? UsualInput(signature) : signature.FindInput(input));
  RAGTIME_ASSIGN_OR_RETURN(path.output,
                           output.empty() ? UsualOutput(signature) : signature.FindOutput(output));
  const TensorSpec& spec = signature.outputs[path.output];
  if (kAllFloats.Has(spec.dtype)) return path;
  return Invalid("output {:?} is {}, which has no gradient", spec.name, DTypeName(spec.dtype));
}

absl::Status AddGradient(const GradientPath& path, const Target& target, Graph& graph,
                         Signature& signature) {
  return GradientAdder(path, target, graph, signature).Run();
}

}  // namespace ragtime
