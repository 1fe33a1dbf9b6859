#include "engine/operators/node_reader.h"

#include <algorithm>

namespace ragtime {

const Attribute* NodeReader::Read(std::string_view name) {
  const auto found = node_.attributes.find(name);
  return found == node_.attributes.end() ? nullptr : read_.emplace_back(&found->second);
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
