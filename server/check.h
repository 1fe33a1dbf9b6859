// The command `ragtime-server --check`.

#ifndef RAGTIME_SERVER_CHECK_H_
#define RAGTIME_SERVER_CHECK_H_

#include "engine/framework/target.h"
#include "server/options.h"

namespace ragtime {

// Loads the models and prints their plans. Fails unless all of them load.
absl::Status CheckModels(const Options& options, const Target& target);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CHECK_H_
