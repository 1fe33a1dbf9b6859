#ifndef RAGTIME_SERVER_RPC_REFLECTION_H_
#define RAGTIME_SERVER_RPC_REFLECTION_H_

#include <set>
#include <string>

#include "server/rpc/small_calls.h"

namespace ragtime {

// Serves gRPC's reflection protocol, for a port that has these services.
MakeHandler Reflection(std::set<std::string> services);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_RPC_REFLECTION_H_
