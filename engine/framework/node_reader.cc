#include "engine/framework/node_reader.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace ragtime {

const Attribute* NodeReader::Read(std::string_view name) {
  const auto found = node_.attributes.find(name);
  return found == node_.attributes.end() ? nullptr : read_.emplace_back(&found->second);
}

int NodeReader::Choose(std::string_view name, std::initializer_list<std::string_view> names) {
  const std::optional<std::string> given = Find<std::string>(name);
  const auto* found = given ? std::ranges::find(names, *given) : names.begin();
  if (found != names.end()) return static_cast<int>(found - names.begin());
  Fail(Unsupported("{} {:?} is not one of {}", name, *given, fmt::join(names, ", ")));
  return 0;
}

void NodeReader::RequireSameType(int a, int b) {
  if (!has_input(a) || !has_input(b) || input(a).info.dtype == input(b).info.dtype) return;
  Fail(Invalid("{:?} is {}, but {:?} is {}", input(a).name, DTypeName(input(a).info.dtype),
               input(b).name, DTypeName(input(b).info.dtype)));
}

absl::Status NodeReader::Finish() const {
  RAGTIME_RETURN_IF_ERROR(status_);
  for (const auto& [name, attribute] : node_.attributes) {
    if (std::ranges::count(read_, &attribute) == 0) {
      return Unsupported("attribute {:?} is not supported", name);
    }
  }
  return absl::OkStatus();
}

}  // namespace ragtime
