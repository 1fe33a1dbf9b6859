// What `--check` and `--profile` both say about a plan's steps.

#ifndef RAGTIME_ENGINE_INSPECT_STEPS_H_
#define RAGTIME_ENGINE_INSPECT_STEPS_H_

#include <string>
#include <string_view>
#include <vector>

#include "engine/executor/subplan.h"

namespace ragtime {

// Returns the name as it is or, if it has unusual characters, quoted and escaped.
std::string Printable(std::string_view name);

// `described` is the kernel that Operator::Describe gave.
std::string_view KernelName(const Plan::Step& step, std::string_view described);

struct NamedSubplan {
  std::string_view name;  // "then_branch", "else_branch" or "body".
  const Subplan* subplan;
};

// Returns the subgraphs of an If or a Loop, with the "then" before the "else".
std::vector<NamedSubplan> SubplansOf(const Plan::Step& step);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_STEPS_H_
