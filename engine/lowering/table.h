// The table of all operators that lowering expands into others.

#ifndef RAGTIME_ENGINE_LOWERING_TABLE_H_
#define RAGTIME_ENGINE_LOWERING_TABLE_H_

#include <string_view>
#include <vector>

#include "engine/lowering/expansion.h"

namespace ragtime {

// Returns null if the operator has no expansion.
const Lowering* FindLowering(std::string_view op);

// Returns the names of the operators that have one and no kernel, in alphabetical order.
std::vector<std::string_view> LoweredOperators();

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_TABLE_H_
