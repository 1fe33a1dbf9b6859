#include "engine/inspect/operator_list.h"

#include <map>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/lowering/table.h"
#include "engine/operators/registry.h"

namespace ragtime {

std::string ListOperators() {
  std::map<std::string, std::vector<std::string>> by_types;
  for (const auto& [op, types] : SupportedOperators())
    by_types[types.bits == kCopyable.bits  ? "any"
             : types.bits == kAnyType.bits ? "BOOL, and numbers of 8 bits or more but FP8"
                                           : types.ToString()]
        .emplace_back(op);
  std::map<std::string, std::vector<std::string>> by_domain;
  for (const std::string_view op : LoweredOperators()) {
    const size_t dot = op.rfind('.');
    by_domain[dot == std::string_view::npos ? "ai.onnx" : std::string(op.substr(0, dot))]
        .emplace_back(op.substr(dot + 1));
  }

  std::string page =
      "# Operators\n\n"
      "`ragtime-server --operators` writes this page. [Models](models.md#operators) has the "
      "limits.\n\n"
      "## With kernels\n\n"
      "The types are those of the main input. FP16 and BF16 go wherever FP32 does.\n\n"
      "| Types | Operators |\n|---|---|\n";
  for (const auto& [types, ops] : by_types)
    page += fmt::format("| {} | {} |\n", types, absl::StrJoin(ops, ", "));
  page +=
      "\n## Made of others\n\nThese take the types that their parts do.\n\n| Domain | Operators "
      "|\n|---|---|\n";
  for (const auto& [domain, ops] : by_domain)
    page += fmt::format("| `{}` | {} |\n", domain, absl::StrJoin(ops, ", "));
  page.pop_back();
  return page;
}

}  // namespace ragtime
