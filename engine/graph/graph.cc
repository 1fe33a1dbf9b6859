#include "engine/graph/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_split.h"

namespace ragtime {

bool Node::IsOneOf(std::string_view ops) const {
  for (const absl::string_view name :
       absl::StrSplit(absl::string_view(ops.data(), ops.size()), ' ')) {
    if (name == op) return true;
  }
  return false;
}

bool Node::HasOnly(std::string_view attribute, int64_t value) const {
  const Shape values = Get(attribute, Shape());
  return std::ranges::count(values, value) == std::ssize(values);
}

std::string Node::Label() const { return fmt::format("{} node {:?}", op, name); }

void Value::SetConstant(Tensor tensor) {
  constant = std::make_shared<const Tensor>(std::move(tensor));
  info = ValueInfo::Of(*constant);
}

ValueId Graph::AddValue(std::string name) {
  values.push_back({.name = std::move(name)});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::AddConstant(std::string name, Tensor tensor) {
  const ValueId id = AddValue(std::move(name));
  values[id].SetConstant(std::move(tensor));
  return id;
}

ValueInfoList Graph::InputInfos(const Node& node) const {
  ValueInfoList infos;
  for (const ValueId id : node.inputs) infos.push_back(id == kNoValue ? ValueInfo() : info(id));
  return infos;
}

int64_t Graph::ConstantBytes() const {
  std::set<const Tensor*> counted;
  int64_t bytes = 0;
  for (const Value& value : values) {
    if (value.constant && counted.insert(value.constant.get()).second)
      bytes += value.constant->byte_size();
  }
  for (const Node& node : nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<const Graph>>(&attribute))
        bytes += (*inner)->ConstantBytes();
    }
  }
  return bytes;
}

}  // namespace ragtime
