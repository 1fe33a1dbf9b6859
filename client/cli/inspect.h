// The commands that query the server, and run no model.

#ifndef RAGTIME_CLIENT_CLI_INSPECT_H_
#define RAGTIME_CLIENT_CLI_INSPECT_H_

#include <string>

#include "client/client.h"

namespace ragtime::cli {

// `ragtime models`: lists them all or, given a name, says what that one takes and returns.
absl::Status Models(const client::Client& client, const std::string& name);

// `ragtime health`: fails unless the server is ready or, with `only_live`, answers at all.
absl::Status Health(const client::Client& client, bool only_live);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_INSPECT_H_
