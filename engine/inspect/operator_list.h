#ifndef RAGTIME_ENGINE_INSPECT_OPERATOR_LIST_H_
#define RAGTIME_ENGINE_INSPECT_OPERATOR_LIST_H_

#include <string>

namespace ragtime {

// Every operator that a model may use, as a Markdown page.
std::string ListOperators();

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_OPERATOR_LIST_H_
