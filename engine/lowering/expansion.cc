#include "engine/lowering/expansion.h"

#include <algorithm>
#include <numeric>

#include "engine/framework/axes.h"
#include "engine/framework/fused.h"
#include "engine/lowering/subgraphs.h"
#include "engine/operators/shape/transposing.h"

namespace ragtime {

int Expansion::RankOf(ValueId id) {
  if (!info(id).has_rank)
    status_.Update(Unsupported("the rank of {:?} must be known at load", graph_.values[id].name));
  return info(id).rank();
}

int Expansion::AxisOf(ValueId id, int64_t axis) {
  const absl::StatusOr<int> resolved = ResolveAxis(axis, RankOf(id));
  Fail(resolved.status());
  return resolved.value_or(0);
}

Attributes Expansion::AttributesBut(std::initializer_list<std::string_view> names) {
  Attributes attributes = node_.attributes;
  std::erase_if(attributes,
                [&](const auto& entry) { return std::ranges::count(names, entry.first) > 0; });
  for (const auto& [name, value] : attributes) reader_.Ignore(name);
  return attributes;
}

ValueId Expansion::operator()(std::string op, std::vector<ValueId> inputs, Attributes attributes) {
  return Add(
      {.op = std::move(op), .inputs = std::move(inputs), .attributes = std::move(attributes)},
      1)[0];
}

std::vector<ValueId> Expansion::Add(Node node, size_t outputs) {
  while (node.outputs.size() < outputs)
    node.outputs.push_back(graph_.AddValue(node_.name + "/" + node.op));
  const std::vector<ValueId> results = node.outputs;
  Append(std::move(node));
  return status_.ok() ? results : std::vector(outputs, kNoValue);
}

Tensor Expansion::OrFail(absl::StatusOr<Tensor> tensor) {
  Fail(tensor.status());
  return std::move(tensor).value_or(Tensor());
}

Tensor Expansion::Zeros(DType dtype, const Shape& shape) {
  Arena heap;
  Tensor zeros = OrFail(Tensor::Allocate(dtype, shape, heap, file_->budget));
  if (!zeros.present()) return zeros;
  // Large tables are read at random, and would miss the TLB at nearly every read.
  AskForHugePages(zeros.mutable_data(), zeros.byte_size());
  std::fill_n(zeros.mutable_data(), zeros.byte_size(), std::byte{0});
  return zeros;
}

Tensor Expansion::Strings(Shape shape, StringSource source) {
  Arena heap;
  return OrFail(MakeStrings(std::move(shape), source, heap, file_->budget));
}

// A node gets FP16 and BF16 constants through the Cast that has widened them.
Tensor Expansion::StoredConstant(ValueId id) {
  const auto widens_it = [&](const Node& node) {
    return node.op == "Cast" && node.outputs[0] == id && info(id).dtype == DType::kFloat32 &&
           kHalves.Has(info(node.inputs[0]).dtype);
  };
  if (!info(id).is_constant()) {
    const auto cast = std::find_if(graph_.nodes.rbegin(), graph_.nodes.rend(), widens_it);
    if (cast != graph_.nodes.rend()) id = cast->inputs[0];
  }
  return info(id).is_constant() ? OrFail(ReadWhole(*info(id).tensor, file_->budget)) : Tensor();
}

std::vector<ValueId> Expansion::Inline(const Graph& inner, absl::Span<const ValueId> inputs) {
  if (inputs.size() != inner.inputs.size() || std::ranges::count(inputs, kNoValue) > 0)
    Fail(Invalid("its inputs do not match its subgraph"));
  std::vector<ValueId> outputs(inner.outputs.size(), kNoValue);
  if (!status_.ok()) return outputs;
  InlinedGraph inlined = CopyInto(graph_, inner, inputs);
  for (Node& node : inlined.nodes) {
    if (status_.ok()) status_ = file_->lower(std::move(node));
  }
  return status_.ok() ? inlined.outputs : outputs;
}

ValueId Expansion::Like(double value, ValueId like) {
  if (!kComputable.Has(info(like).dtype)) return kNoValue;
  return Constant(Dispatch<kComputable>(
      info(like).dtype, [&]<typename T>(T) { return Tensor::Of<T>({}, {Convert<T>(value)}); }));
}

ValueId Expansion::Transpose(ValueId value, const Shape& order) {
  const ValueId transposed = (*this)("Transpose", {value}, {{"perm", order}});
  transposes_[transposed] = {value, order};
  return transposed;
}

ValueId Expansion::Slice(ValueId value, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  return (*this)("Slice", {value, List({begin}), List({end}), List({axis}), List({step})});
}

// This reads the size from before a Transpose. Otherwise the Shape node would keep the Transpose
// alive after a fused kernel had absorbed it.
ValueId Expansion::Size(ValueId value, int64_t axis) {
  if (const auto found = transposes_.find(value); found != transposes_.end() && status_.ok()) {
    const auto& [source, order] = found->second;
    const int own = AxisOf(value, axis);
    return Size(source, status_.ok() ? order[own] : 0);
  }
  return (*this)("Gather", {(*this)("Shape", {value}), List({axis})});
}

ValueId Expansion::Iota(ValueId count, int trailing) {
  Shape axes(std::max(trailing, 0));  // It can be negative after an error.
  std::iota(axes.begin(), axes.end(), 1);
  return Unsqueeze((*this)("Range", {Int(0), Reshape(Cast(count, DType::kInt64), {}), Int(1)}),
                   axes);
}

ValueId Expansion::Convolve(std::string op, std::vector<ValueId> inputs, Attributes attributes) {
  // Only Conv's own attributes are passed on. A fused operator has others, which a file must not be
  // able to set.
  for (const char* name : {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}) {
    const auto found = node_.attributes.find(name);
    if (found != node_.attributes.end()) attributes.insert(*found);
    reader_.Ignore(name);
  }
  const int rank = RankOf(inputs[ops::kWeights]);
  const ValueInfo x = info(inputs[ops::kX]);
  if (rank < 3 || (x.has_rank && x.rank() != rank)) {
    status_.Update(Invalid("cannot convolve {} with {}", x.ToString(),
                           info(inputs[ops::kWeights]).ToString()));
    return kNoValue;
  }
  const Shape order = ChannelsLastOrder(rank);
  inputs[ops::kX] = (*this)("Transpose", {inputs[ops::kX]}, {{"perm", order}});
  return (*this)("Transpose", {(*this)(std::move(op), std::move(inputs), std::move(attributes))},
                 {{"perm", InverseOrder(order)}});
}

void Expansion::Output(ValueId value, size_t output) {
  if (output >= node_.outputs.size()) return;
  Append({.op = "Identity", .inputs = {value}, .outputs = {node_.outputs[output]}});
}

void Expansion::Append(Node node) {
  if (!status_.ok()) return;
  node.name = node_.name;
  node.origin = node_.origin.empty() ? node_.op : node_.origin;
  if (node.opset == 0) node.opset = kOpset;
  status_ = emit_(std::move(node));
}

// An error in an attribute is reported first, since it causes whatever fails after it.
absl::Status Expansion::Finish() const {
  if (!reader_.status().ok() || status_.ok()) return reader_.Finish();
  return status_;
}

}  // namespace ragtime
