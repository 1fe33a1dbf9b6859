#include "engine/lowering/expansion.h"

#include <algorithm>

#include "engine/operators/axes.h"
#include "engine/operators/fused.h"
#include "engine/operators/transposing.h"

namespace ragtime {

int Expansion::RankOf(ValueId id) {
  if (!fact(id).has_rank)
    status_.Update(Unsupported("the rank of {:?} must be known at load", graph_.values[id].name));
  return fact(id).rank();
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

ValueId Expansion::Convolve(std::string op, std::vector<ValueId> inputs, Attributes attributes) {
  // A fused operator would take a file's word for the attributes that only passes may give.
  for (const char* name : {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}) {
    const auto found = node_.attributes.find(name);
    if (found != node_.attributes.end()) attributes.insert(*found);
    reader_.Ignore(name);
  }
  const int rank = RankOf(inputs[ops::kWeights]);
  const Fact x = fact(inputs[ops::kX]);
  if (rank < 3 || (x.has_rank && x.rank() != rank)) {
    status_.Update(Invalid("cannot convolve {} with {}", x.ToString(),
                           fact(inputs[ops::kWeights]).ToString()));
    return kNoValue;
  }
  const Shape order = ChannelsLastOrder(rank);
  inputs[ops::kX] = (*this)("Transpose", {inputs[ops::kX]}, {{"perm", order}});
  return (*this)("Transpose", {(*this)(std::move(op), std::move(inputs), std::move(attributes))},
                 {{"perm", InverseOrder(order)}});
}

void Expansion::Output(ValueId value, size_t output) {
  Append({.op = "Identity", .inputs = {value}, .outputs = {node_.outputs[output]}});
}

void Expansion::Append(Node node) {
  if (!status_.ok()) return;
  node.name = node_.name;
  if (node.opset == 0) node.opset = kOpset;
  status_ = validator_.Visit(node).status();
  graph_.nodes.push_back(std::move(node));
}

}  // namespace ragtime
