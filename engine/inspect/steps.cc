#include "engine/inspect/steps.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status.h"

namespace ragtime {

std::string Printable(std::string_view name) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_./:-").find(c) != std::string_view::npos;
  };
  return std::ranges::all_of(name, is_plain) ? std::string(name) : fmt::format("{:?}", name);
}

std::string_view KernelName(const Plan::Step& step, std::string_view described) {
  if (step.kernel->Aliases()) return "none";
  return described.empty() ? "C++" : described;
}

std::vector<NamedSubplan> SubplansOf(const Plan::Step& step) {
  std::vector<NamedSubplan> subplans;
  for (const auto& [name, attribute] : step.attributes) {
    const auto* subplan = std::get_if<std::shared_ptr<const Subplan>>(&attribute);
    if (subplan != nullptr) subplans.push_back({name, subplan->get()});
  }
  std::ranges::reverse(subplans);  // The attributes are in alphabetical order.
  return subplans;
}

}  // namespace ragtime
