#ifndef RAGTIME_ENGINE_INSPECT_OPERATOR_LIST_H_
#define RAGTIME_ENGINE_INSPECT_OPERATOR_LIST_H_

#include <string>

namespace ragtime {

// Returns a Markdown page that lists every operator that a model may use.
std::string ListOperators();

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_OPERATOR_LIST_H_
